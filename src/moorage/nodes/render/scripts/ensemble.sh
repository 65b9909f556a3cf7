# Keeps a Mesos cluster's ZooKeeper whole while its masters are replaced.
#   ensemble.sh follow ADDRESS...: keeps the members' addresses in /etc/hosts. Those given are for a start.
#   ensemble.sh serve SETTINGS [as-a-successor]: runs ZooKeeper. A successor copies its data, and has no vote yet.
#   ensemble.sh keep ID ADDRESS PORT COUNT: takes out a master that is to leave, and takes a place that is free.
#   ensemble.sh succeed ID ADDRESS PORT COUNT COMMAND...: runs a successor's Mesos, once its predecessor's has gone.
set -u
pki=/etc/moorage/pki
bin=/usr/share/zookeeper/bin

# Sets servers (ZooKeeper's lines), members (their addresses) and version, from the first that answers.
look() {
    local address reply
    for address in $(cat members 2>/dev/null) "$@"; do
        reply=$(curl --silent --noproxy '*' --max-time 3 "telnet://$address:2181" <<<conf)
        if servers=$(grep '^server\.' <<<"$reply"); then
            members=$(sed 's/.*=//; s/:.*//' <<<"$servers" | sort) version=$(sed -n 's/^version=//p' <<<"$reply")
            return
        fi
    done
    return 1
}

mesos() {
    curl --silent --fail --noproxy '*' --max-time 5 --header 'Content-Type: application/json' \
        --cacert $pki/kubernetes-ca.crt --cert $pki/mesos.crt --key $pki/mesos.key "https://$1:$port$2" "${@:3}"
}

has() { grep --quiet --line-regexp --fixed-strings "$1" <<<"$2"; }

follow() {
    local lines
    test -s members || printf '%s\n' "$@" | tee first-members >members
    while true; do
        lines=$(sed 's/$/ zookeeper.moorage/' members)
        if test "$(grep ' zookeeper.moorage$' /etc/hosts)" != "$lines"; then
            { grep -v ' zookeeper.moorage$' /etc/hosts; echo "$lines"; } >/etc/hosts.new && mv /etc/hosts.new /etc/hosts
        fi
        touch /run/moorage/ensemble
        sleep 3
        if look && test "$members" != "$(<members)"; then echo "$members" >members.new && mv members.new members; fi
    done
}

serve() {
    # ZooKeeper rewrites its settings whenever the members change.
    if ! test -e zookeeper/zoo.cfg; then
        servers=
        if (($# > 1)) && ! look; then
            echo "No master's ZooKeeper lists its members. Replacing a master takes ZooKeeper 3.5 or later" >&2
            exit 1
        fi
        printf '%s\n' "$(<"$1")" "$servers" >zookeeper/zoo.new && mv zookeeper/zoo.new zookeeper/zoo.cfg
    fi
    exec $bin/zkServer.sh start-foreground "$PWD/zookeeper/zoo.cfg"
}

# With the version that was seen, so that of two masters who decide at once only one succeeds.
reconfigure() {
    echo "Changing ZooKeeper's members: $*"
    printf '%s\n' "addauth digest super:$(<$pki/zookeeper.password)" "reconfig -v $version $*" quit |
        timeout 60 $bin/zkCli.sh -server "$own:2181" 2>&1 | grep -vE '^(SLF4J|W[Aa]|Welcome|Connecting|JLine|$)'
}

keep() {
    local own=$2 port=$3 join address leader leaving recovered
    while sleep 2; do
        look || continue
        join="-add server.$1=$own:2888:3888;2181"
        has "$own" "$members" && join=
        leaving=
        # Only the leader has a schedule to show.
        for leader in $members $own $(<first-members); do
            if [[ $(mesos "$leader" /maintenance/status) =~ draining_machines.*leaving-master-([0-9.]+) ]]; then
                leaving=${BASH_REMATCH[1]}
                break
            fi
        done
        if test -n "$join" && test "$leaving" != "$own" && (($(wc -l <<<"$members") < $4)); then
            reconfigure "$join"
        elif test -z "$leaving" || test "$leaving" = "$own"; then
            continue
        elif has "$leaving" "$members"; then
            # Mesos's log must keep a quorum of masters that have all of it.
            recovered=0
            for address in $members ${join:+"$own"}; do
                test "$address" != "$leaving" && [[ $(mesos "$address" /metrics/snapshot) =~ /recovered\":\ ?1 ]] && ((++recovered))
            done
            if ((recovered > $4 / 2)); then
                reconfigure "$join" -remove "$(grep --fixed-strings "=$leaving:" <<<"$servers" | sed 's/^server\.//; s/=.*//')"
            fi
        else
            mesos "$leader" /machine/down --data "[{\"hostname\": \"leaving-master-$leaving\", \"ip\": \"$leaving\"}]"
        fi
    done
}

# Beside all the old ones, its copy of the log would let two quorums form that share no master.
succeed() {
    local own=$2 port=$3 address
    until test -e succeeded; do
        sleep 1
        look && has "$own" "$members" || continue
        for address in $(<first-members); do
            if ! has "$address" "$members" && mesos "$address" /health; then continue 2; fi
        done
        touch succeeded
    done
    exec "${@:5}"
}

"$@"
