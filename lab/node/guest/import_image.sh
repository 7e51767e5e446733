# Makes the one container image, which is the sandbox's too, out of busybox.
set -e
mkdir -p /run/image/root/bin
cd /run/image
cp /bin/busybox root/bin
ln -s busybox root/bin/sleep
tar -cf layer.tar -C root .
digest=$(sha256sum layer.tar | cut -d ' ' -f 1)
cat > config.json <<END
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]},
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "1000000"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["lab.example/busybox:1"], "Layers": ["layer.tar"]}]' > manifest.json
tar -cf image.tar manifest.json config.json layer.tar
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
ctr --connect-timeout 5m --namespace k8s.io images import image.tar
