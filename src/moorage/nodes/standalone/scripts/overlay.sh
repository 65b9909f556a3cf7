# overlay.sh NAME ADDRESS POD_RANGE: routes each other node's pods to that node over VXLAN, and lists the masters.
# A node's hardware address follows from its IP address, so the nodes need to agree on nothing.
set -u
trap 'kill 0' EXIT
link=moorage.vxlan
hardware() { printf '02:6d:%02x:%02x:%02x:%02x' ${1//./ }; }

read -r _ device _ < <(ip -oneline -4 address show to "$2") || exit
test -e /sys/class/net/$link ||
    ip link add $link address "$(hardware "$2")" type vxlan id 77 local "$2" dev "$device" dstport 8472 nolearning || exit
ip link set $link up
nft -f - <<END || exit
add table ip moorage
flush table ip moorage
add chain ip moorage out { type nat hook postrouting priority srcnat; }
add rule ip moorage out ip saddr $3 ip daddr != $3 masquerade
END

line='{{.type}} {{with .object}}{{.metadata.name}} {{or .spec.podCIDR "-"}}
{{- ""}} {{or (index .metadata.labels "magnum.openstack.org/role") "-"}}
{{- range .status.addresses}}{{if eq .type "InternalIP"}} {{.address}}{{end}}{{end}}{{end}}{{"\n"}}'
while true; do
    unset known masters
    declare -A known=() masters=()
    while read -r event name range role address _; do
        [[ $range == */* && -n $address && ($event == DELETED || ${known[$name]-} != "$range $address") ]] || continue
        known[$name]="$range $address" gateway=${range%/*}
        if test "$role" = master; then
            if test "$event" = DELETED; then unset 'masters[$name]'; else masters[$name]=$address; fi
            printf '%s\n' "${masters[@]}" >masters
        fi
        if test "$name" = "$1"; then
            ip address replace "$gateway/32" dev $link && touch /run/moorage/overlay
        elif test "$event" = DELETED; then
            ip route delete "$range" dev $link
        elif test "$address" != "$2"; then
            bridge fdb replace "$(hardware "$address")" dev $link dst "$address"
            ip neighbour replace "$gateway" lladdr "$(hardware "$address")" dev $link nud permanent
            ip route replace "$range" via "$gateway" dev $link onlink
        fi
    done < <(kubectl get nodes --watch --output-watch-events --output "go-template=$line")
    sleep 1
done
