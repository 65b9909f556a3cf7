# virtual-ip.sh SHARED OWN API_PORT (etcd METRICS_PORT | swarm): answers on the API's address while this master leads.
# A master that is cut off stops leading, so no two hold the address for long.
set -u
. "${0%/*}/probe.sh"
shared=$1
read -r _ device _ < <(ip -oneline -4 address show to "$2") || exit
release() { ip address delete "$shared/32" dev "$device" 2>/dev/null; }
trap release EXIT

leads() {
    case $2 in
    etcd) get "$1:$3/metrics" | grep --quiet '^etcd_server_is_leader 1' ;;
    swarm) test "$(timeout 3 docker node inspect self --format '{{.ManagerStatus.Leader}}' 2>/dev/null)" = true ;;
    esac
}

while sleep 1; do
    if ! { leads "$2" "${@:4}" && test -n "$(grep -i ":$(printf %04x "$3") 0*:0000 0A" /proc/net/tcp*)"; }; then
        release
    elif ip address add "$shared/32" dev "$device" 2>/dev/null && command -v arping >/dev/null; then
        # Without it, neighbours take some seconds to find the address again.
        arping -q -U -c 2 -I "$device" "$shared"
    fi
done
