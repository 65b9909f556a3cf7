# A later master joins etcd as a learner, which has no vote: so one that fails to start costs no quorum.
# etcd takes one learner at a time, and none while a member is dead, so each step is tried until it works.
#   etcd-join.sh start NAME PEER_URL ETCD [FLAG...]
#   etcd-join.sh promote NAME PEER_URL
set -u
step=$1 name=$2 url=$3
shift 3

# Sets own (this member's id), learner, and members (as etcd's --initial-cluster).
look() {
    local listing id member peers role
    listing=$(etcdctl member list) || return
    own= members=
    while IFS=, read -r id _ member peers _ role; do
        if test "$peers" = "$url"; then own=$id learner=$role member=$name; fi
        members+=${members:+,}${member:-$id}=$peers
    done <<<"${listing// /}"
}

case $step in
start)
    if ! test -d /var/lib/etcd/member/wal; then
        until look && test -n "$own"; do
            etcdctl member add "$name" --learner --peer-urls="$url" >/dev/null || sleep 2
        done
        export ETCD_INITIAL_CLUSTER=$members
    fi
    exec "$@"
    ;;
promote)
    # After a reboot, the masters that it joined may be long gone.
    test -e etcd-promoted && exit
    until look && test -n "$own" && test "$learner" = false; do
        { test -n "${own-}" && etcdctl member promote "$own"; } || sleep 1
    done
    touch etcd-promoted
    ;;
esac
