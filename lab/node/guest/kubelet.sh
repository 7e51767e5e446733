# Runs the kubelet, and starts it again when it ends, as systemd would.
exec > "$(echo /dev/vport*p3)" 2>&1
while :; do
    kubelet --config /lab/kubelet.yml --kubeconfig /lab/kubeconfig --node-ip 10.0.2.15 \
        --container-runtime-endpoint unix:///run/containerd/containerd.sock --v 2
    sleep 0.2
done
