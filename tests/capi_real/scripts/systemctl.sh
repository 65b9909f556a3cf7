#!/bin/sh
# As much of it as kubeadm needs. The node's init starts the kubelet again once it has ended.
case "$1 $2" in
"restart kubelet" | "stop kubelet") kill "$(cat /run/kubelet.pid)" 2>/dev/null ;;
"is-active firewalld" | "status firewalld") echo "Loaded: not-found" && exit 3 ;;
is-active*) echo active ;;
esac
exit 0
