#!/bin/sh
# What kubeadm's drop-in has systemd do.
until test -e /var/lib/kubelet/kubeadm-flags.env -a -e /var/lib/kubelet/config.yaml; do sleep 0.2; done
. /var/lib/kubelet/kubeadm-flags.env
echo $$ >/run/kubelet.pid
exec kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf \
    --config=/var/lib/kubelet/config.yaml --config-dir=/etc/kubelet.d $KUBELET_KUBEADM_ARGS
