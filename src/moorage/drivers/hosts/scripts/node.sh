# Puts a node on this host, and takes it off again. The first argument names a function below.
set -eu
shopt -s nullglob
umask 022
bin=/opt/moorage/bin programs=/opt/moorage/programs home=/var/lib/moorage
# What the host was like before its first node.
before=/etc/moorage/before
PATH=$bin:$PATH

die() { echo "$*" >&2 && exit 1; }

# The script of a session that was cut may still run. A lock on a folder leaves no file behind.
lock() {
    exec 9</etc
    flock 9
    cluster= node=
    read -r cluster node 2>/dev/null <$owner_file || true
}

# prepare CLUSTER NODE KEEPS EARLIER_CLUSTER
prepare() {
    local folder
    lock
    if test "$cluster $node" != "$1 $2"; then
        if test -z "$cluster"; then
            :
        elif test "$cluster" = "$1" && test "$3" != nothing; then
            stop
            test "$3" = everything || remove /var/lib/etcd /var/lib/docker/swarm $home/etcd-promoted
        elif test "$cluster" = "$1" || test "$cluster" = "$4"; then
            wipe
        else
            die "It is a node of the cluster $cluster, which this Moorage has not put there"
        fi
        test -e $owner_file || remember
        echo "$1 $2" >$owner_file.new
        mv $owner_file.new $owner_file
    fi
    for folder in $programs/*/complete; do basename "${folder%/*}"; done
}

remember() {
    local folder found existing=
    rm -rf /etc/moorage/{before,node.new}
    found=$(others)
    test -z "$found" || die "It has another Kubernetes or container runtime, or what is left of one:" $found
    for folder in "${folders[@]}" /run/netns /run/mount /etc/{modules-load,sysctl}.d; do
        if test -d "$folder"; then existing+=$folder$'\n'; fi
    done
    mkdir -p $before
    printf %s "$existing" >$before/folders
    cat /proc/sys/net/ipv4/ip_forward >$before/forwarding
}

# install CLUSTER NODE FOLDER...: the archive of its files is on standard input.
install() {
    local folder units=()
    lock
    test "$cluster $node" = "$1 $2" || die "It is not the node $2 any more"
    if test -e /etc/moorage/started; then
        cat >/dev/null
    else
        rm -f /etc/moorage/processes
        tar --extract --touch --no-same-owner --unlink-first --directory / || die "Its files could not be written"
        test -s /etc/moorage/processes || die "Its files did not all arrive"
        rm -rf $bin
        mkdir -p $bin
        for folder in "${@:3}"; do ln -s "$programs/$folder/bin/${folder%@*}" $bin/; done
        for folder in $programs/*; do [[ " $* " == *" ${folder##*/} "* ]] || rm -rf "$folder"; done
        if ! test -e $before/tables; then
            { iptables -S FORWARD 2>/dev/null | head -n 1 || true; } >$before/policy
            nft list tables >$before/tables.new && mv $before/tables.new $before/tables
        fi
        modprobe --all --quiet overlay br_netfilter vxlan 2>/dev/null || true
        echo 1 >/proc/sys/net/ipv4/ip_forward
    fi
    mapfile -t units < <(sed 's/.*/moorage-&.service/' /etc/moorage/processes)
    systemctl enable --quiet "${units[@]}"
    touch /etc/moorage/started
    systemctl start --no-block "${units[@]}"
}

watch() {
    local name said= now since=0
    while ((SECONDS < 60)); do
        now=up
        for name in $(</etc/moorage/processes); do
            if test -e /run/moorage/"$name".up; then continue; fi
            test "$now" != up || now="waiting $name"
            if test -e /run/moorage/"$name".starts && (($(wc -l <"/run/moorage/$name.starts") > 10)); then
                echo "fault $name $(last_lines "$name")" && exit
            fi
        done
        if test "$now" != "$said"; then
            said=$now since=$SECONDS
            echo "$now"
        elif ((SECONDS > since + 20)); then
            since=$SECONDS
            echo "$now $(last_lines "${now#* }")"
        fi
        test "$now" != up || exit 0
        sleep 0.2
    done
}

last_lines() { journalctl "_SYSTEMD_UNIT=moorage-$1.service" --lines 6 --output cat 2>&1 | tail -c 1500 | tr '\n' '\t'; }

# logs LINES: each program's name and its log, each followed by a NUL.
logs() {
    local name
    for name in $(cat /etc/moorage/processes 2>/dev/null); do
        printf '%s\0' "$name"
        journalctl "_SYSTEMD_UNIT=moorage-$name.service" --lines "$1" --output cat 2>&1 | tr -d '\0'
        printf '\0'
    done
}

# clean CLUSTER NODE: with no node's name, whichever of that cluster's it is.
clean() {
    lock
    if test "$cluster" = "$1" && [[ -z $2 || $2 == "$node" ]]; then wipe; fi
}

# halt CLUSTER NODE: nothing of it runs, even after a reboot, until it is installed again.
halt() {
    lock
    test "$cluster $node" = "$1 $2" || return 0
    systemctl stop moorage-kubelet.service 2>/dev/null || true
    timeout 10 systemctl stop 'cri-containerd-*.scope' 2>/dev/null || true
    stop
}

# Leaves the programs, the images, the volumes, and the data of etcd and Docker.
stop() {
    local name link files=(/etc/systemd/system/moorage-*.service)
    local units=("${files[@]##*/}")
    rm -f /etc/moorage/started
    if ((${#units[@]})); then
        systemctl disable --quiet --no-reload "${units[@]}" || true
        # Only the API server and Docker have anything to put in order, and etcd its lead to hand on.
        for name in kube-apiserver etcd dockerd; do timeout 10 systemctl stop moorage-$name.service 2>/dev/null || true; done
        # The rest end as in a power cut. The pods are drained, or else their cluster is going.
        for name in "${units[@]}" 'cri-containerd-*.scope'; do
            systemctl stop --no-block "$name" 2>/dev/null || true
            systemctl kill --signal KILL "$name" 2>/dev/null || true
        done
        systemctl stop "${units[@]}" 'cri-containerd-*.scope' kubepods.slice 2>/dev/null || true
        rm -f "${files[@]}"
        systemctl daemon-reload
        systemctl reset-failed 'moorage-*' 2>/dev/null || true
    fi
    # In version 1, systemd removes only those of the controllers that it uses.
    find /sys/fs/cgroup/{,*/}{kubepods.slice,docker} -depth -type d -delete 2>/dev/null || true
    for link in /run/netns/cni-*; do umount "$link" 2>/dev/null || true; rm -f "$link"; done
    if command -v ip >/dev/null; then ip link delete moorage.vxlan 2>/dev/null || true; fi
    # One version's kube-proxy drops packets if it finds another's chains.
    for name in ip ip6; do nft delete table $name kube-proxy 2>/dev/null || true; done
    if test -e /etc/moorage/virtual-ip; then ip address flush to "$(</etc/moorage/virtual-ip)/32"; fi
    remove /var/lib/{kubelet,cni} /etc/{kubernetes,containerd,cni,docker} /run/{moorage,containerd,docker,cni-addresses} \
        /var/log/{pods,containers} /etc/moorage/{scripts,processes,virtual-ip,*.env} /run/docker.{sock,pid}
}

wipe() {
    local folder
    stop
    if test -e $before/tables; then restore_network; fi
    rm -f /etc/{modules-load.d/moorage,sysctl.d/90-moorage}.conf
    cat $before/forwarding >/proc/sys/net/ipv4/ip_forward
    for folder in /run/netns /run/mount /etc/{modules-load,sysctl}.d; do was_there $folder || rmdir $folder 2>/dev/null || true; done
    # The record of whose it is goes last.
    remove "${folders[@]}"
}

restore_network() {
    local link kind family table chain rule
    for link in /sys/class/net/{docker0,docker_gwbridge,br-????????????}; do
        if test -e "$link" && test -d /var/lib/docker; then ip link delete "${link##*/}"; fi
    done
    while read -r kind family table; do
        if grep -qxF "$kind $family $table" $before/tables; then
            # It was there before, so only the rules of Docker and of the pods' host ports go.
            [[ $family == ip && $table =~ ^(filter|nat)$ ]] || continue
            while read -r rule; do xargs iptables -t "$table" -D <<<"${rule#-A }"; done < <(
                iptables -t "$table" -S | grep -E '^-A .*(DOCKER|docker|CNI-| br-[0-9a-f]{12} )')
            for chain in $(iptables -t "$table" -S | sed -nE 's/^-N ((DOCKER|CNI-|KUBE-).*)/\1/p'); do
                iptables -t "$table" -F "$chain" && iptables -t "$table" -X "$chain" || true
            done
        elif [[ $table =~ ^(moorage|kube-proxy|filter|nat|mangle|raw)$ ]]; then
            nft delete table "$family" "$table"
        fi
    done < <(nft list tables)
    if grep -q ACCEPT $before/policy && grep -qx 'table ip filter' $before/tables; then iptables -P FORWARD ACCEPT; fi
    rm $before/tables
}

was_there() { grep -qxF "$1" $before/folders 2>/dev/null; }

# A folder that was there before is only emptied. Nothing is deleted through a mount, which may be someone's volume.
remove() {
    local path mount stays
    for path in "$@"; do
        test -e "$path" || continue
        while read -r mount; do
            printf -v mount %b "${mount//\\/\\0}"
            umount --lazy "$mount" 2>/dev/null || true
        done < <(cut -d ' ' -f 5 /proc/self/mountinfo | grep "^$path/" | sort -r)
        if cut -d ' ' -f 5 /proc/self/mountinfo | grep -q "^$path/"; then die "Something is still mounted below $path"; fi
        stays=$(was_there "$path" && echo yes || true)
        if test -d "$path"; then find "$path" -mindepth 1 -maxdepth 1 ! -name lost+found ! -path $owner_file -exec rm -rf {} +; fi
        if test "$path" = /etc/moorage; then rm -f $owner_file; fi
        test -n "$stays" || rm -rf "$path"
    done
}

run() { cd $home && exec "$@"; }

snapshot() {
    cd $home
    trap 'rm -f snapshot.db snapshot.db.part' EXIT
    (umask 077 && etcdctl --endpoints=unix://etcd.sock:0 --command-timeout=600s snapshot save snapshot.db >&2)
    cat snapshot.db
}

# The last member shows that the archive is whole.
give_volumes() {
    mkdir -p $home/volumes
    touch $home/whole
    tar --create --sparse --xattrs --xattrs-include='*' --numeric-owner --directory $home volumes whole
}

take_volumes() {
    local volume
    lock
    rm -rf $home/arriving
    mkdir -p $home/arriving $home/volumes
    tar --extract --xattrs --xattrs-include='*' --numeric-owner --same-permissions --directory $home/arriving
    test -e $home/arriving/whole || die "The volumes did not all arrive"
    # One that is here already has come in an earlier try, and may have been written to since.
    for volume in $home/arriving/volumes/*; do test -e "$home/volumes/${volume##*/}" || mv "$volume" $home/volumes/; done
    sync --file-system $home
    rm -rf $home/arriving
}

"$@"
