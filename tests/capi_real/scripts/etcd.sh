#!/usr/bin/bash
# conda-forge has only etcd 3.4, which lacks a few of kubeadm's flags, and the paths that its probes ask for.
flags=()
for flag; do
    case $flag in
    --feature-gates=* | --*watch-progress-notify-interval=* | --listen-metrics-urls=*) ;;
    *) flags+=("$flag") ;;
    esac
done
mkdir -p /probes
touch /probes/livez /probes/readyz
busybox httpd -p 127.0.0.1:2381 -h /probes
exec /opt/moorage/bin/etcd "${flags[@]}"
