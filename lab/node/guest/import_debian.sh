# Makes an image under the name debian:12-slim, since a machine reaches no registry. It has this machine's own
# programs, which are Debian 12's too, but only those that the pod which copies files calls.
set -e
mkdir -p /run/debian
cd /run/debian
programs=
for name in sh tar find sort sha256sum cut tail df du stat wc grep chown chmod mkdir rm sync; do
    programs="$programs /usr/bin/$name"
done
libraries=$(ldd $programs | grep -o '/[^ ]*\.so[^ ]*' | sort -u)
tar -chf layer.tar --hard-dereference $programs $libraries 2>/dev/null
digest=$(sha256sum layer.tar | cut -d ' ' -f 1)
cat > config.json <<END
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]},
 "config": {"Env": ["PATH=/usr/bin"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["debian:12-slim"], "Layers": ["layer.tar"]}]' > manifest.json
tar -cf image.tar manifest.json config.json layer.tar
ctr --namespace k8s.io images import image.tar
rm -r /run/debian
