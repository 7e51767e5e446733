"""Real kubelets and containerd in QEMU machines. See docs/lab-node.md."""
