"""The shell script that a copying container runs. It needs GNU tar, coreutils and findutils.

No text of a user or of the cluster is part of it. A PV's path appears only in the pod's volumes, and the arguments are
mount points, an ID and checksums.
"""

from __future__ import annotations

# The kubelet turns two dollar signs in a command into one, so the script has no such pair.
SCRIPT = r"""
set -eu
action=$1 result=$2 copies=$3 id=$4 volume=$5 archive_sum=$6 listing_sum=$7
export LC_ALL=C
umask 077

fail() { echo "$1" >&2; exit 1; }
sum() { sha256sum | cut -d ' ' -f 1; }
free_kib() { df -k --output=avail "$1" | tail -n 1; }
archive() { tar --file="$copy/files.tar" --numeric-owner --acls --xattrs --xattrs-include='*' "$@"; }
# tar compares neither the owners of folders and symbolic links, nor whether there are further files.
listing() { find . -xdev ! -type s -printf '%p %y %m %U:%G %l\0' | sort -z -T "$copies" | sum; }

require_one_file_system() {
    devices=$(find . -xdev -type d -printf '%D\n' 2>/dev/null | sort -u -T "$copies" | wc -l)
    [ "$devices" -le 1 ] || fail "Another file system is mounted inside the folder."
}

require_intact_copy() {
    [ -f "$copy/files.tar" ] || fail "The copy $id is no longer on this node."
    [ "$(sum < "$copy/files.tar")" = "$archive_sum" ] || fail "The copy $id is damaged: its checksum has changed."
}

case $id in *[!a-z0-9-]* | '') fail "That is no ID of a copy.";; esac
copy=$copies/$id
[ "$action" = remove ] || tar --version 2>/dev/null | grep -q 'GNU tar' ||
    fail "The image has no GNU tar. Set lifeboat_copy_image to one that has, such as Debian's."

case $action in
measure)
    cd "$volume"
    [ -z "$archive_sum" ] || require_intact_copy
    require_one_file_system
    # This changes nothing, and fails where the files could not be given their owners back.
    { [ -w . ] && chown --reference=. .; } ||
        fail "root may not write there. An NFS export needs rw and no_root_squash."
    # Files come and go while the application runs, which du complains of.
    used=$(du -sxk . 2>/dev/null | tail -n 1 | cut -f 1)
    echo "$used $(stat -c %d .) $(free_kib .) $(stat -c %d "$copies") $(free_kib "$copies")" > "$result"
    ;;
copy)
    cd "$volume"
    require_one_file_system
    chmod 700 "$copies"
    rm -rf "$copy"
    mkdir "$copy"
    trap 'rm -rf "$copy"' EXIT
    before=$(listing)
    archive --create --format=posix --sparse --one-file-system --warning=no-file-ignored .
    sync "$copy/files.tar" "$copy" "$copies"
    archive --compare >&2 || fail "The copy differs from the files."
    [ "$(listing)" = "$before" ] || fail "The files changed while they were being copied."
    echo "$(du -sxk . | cut -f 1) $(sum < "$copy/files.tar") $before" > "$result"
    trap - EXIT
    ;;
fill)
    cd "$volume"
    require_intact_copy
    require_one_file_system
    find . -xdev -mindepth 1 -delete
    # A new folder would inherit this bit, which tar does not expect. The archive has the folder's own mode.
    chmod g-s .
    archive --extract --same-owner --same-permissions
    sync -f .
    archive --compare >&2 || fail "The restored files differ from the copy."
    [ "$(listing)" = "$listing_sum" ] || fail "The restored files have other names, owners or modes than the copy."
    ;;
remove)
    rm -rf "$copy"
    ;;
*)
    fail "That is no action."
    ;;
esac
"""
