"""The sample of crash points differs from commit to commit, and can be repeated."""

import subprocess

from crash.seed import seed_for


def test_the_seed_follows_the_commit_unless_it_is_given(tmp_path, monkeypatch):
    monkeypatch.delenv("LIFEBOAT_CRASH_SEED", raising=False)
    git = ["git", "-C", tmp_path, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    seeds = [seed_for(tmp_path)]
    for subject in ("First", "Second"):
        subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--allow-empty", "-m", subject], check=True)
        seeds.append(seed_for(tmp_path))
    assert len(set(seeds)) == 3
    assert seed_for(tmp_path) == seeds[-1]

    monkeypatch.setenv("LIFEBOAT_CRASH_SEED", "7")
    assert seed_for(tmp_path) == 7
