# docker-mtu.sh ADDRESS CONFIGURATION: Docker assumes an MTU of 1500, and a smaller network drops its larger packets.
set -eu
read -r _ device _ < <(ip -oneline -4 address show to "$1")
[[ $(ip -oneline link show "$device") =~ mtu\ ([0-9]+) ]]
mtu=${BASH_REMATCH[1]} text=$(<"$2")
if ((mtu >= 1500)) || [[ $text == *'"mtu"'* ]]; then exit; fi
added="\"mtu\": $mtu,"
# From Docker 24. The overlay driver takes VXLAN's share off by itself.
if [[ $(dockerd --help) == *default-network-opt* ]]; then
    option="{\"com.docker.network.driver.mtu\": \"$mtu\"}"
    added+=" \"default-network-opts\": {\"bridge\": $option, \"overlay\": $option},"
fi
printf '{%s%s\n' "$added" "${text#\{}" >"$2"
