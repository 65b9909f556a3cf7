# What check.sh and node.sh both know.
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# The cluster's id, and the node's name.
owner_file=/etc/moorage/node
# All that a node writes is below these. A host is taken only if each is missing or empty.
folders=(/etc/{kubernetes,containerd,cni,docker} /opt/{moorage,containerd} /var/lib/{moorage,kubelet,etcd,containerd,cni,docker}
    /var/log/{pods,containers} /run/{moorage,containerd,docker,cni-addresses} /etc/moorage)

# What is there of another Kubernetes or container runtime.
others() {
    local item
    for item in "${folders[@]}" /var/lib/rancher /var/lib/k0s /var/snap/microk8s; do
        if test -n "$(find "$item" -mindepth 1 -maxdepth 1 ! -name lost+found -print -quit 2>/dev/null)"; then echo "$item"; fi
    done
    cat /proc/[0-9]*/comm 2>/dev/null | grep -xE 'kubelet|containerd|dockerd|crio|k[03]s.*|rke2|etcd' | sort -u
    for item in kubelet containerd docker crio; do
        if systemctl is-enabled --quiet $item.service 2>/dev/null; then echo $item.service; fi
    done
}
