# The metadata service would hand any container this node's user data, keys and all. Only the node itself may ask.
set -eu
test -n "$(ip rule list priority 10)" || ip rule add priority 10 iif lo to 169.254.169.254 lookup main
test -n "$(ip rule list priority 11)" || ip rule add priority 11 to 169.254.169.254 prohibit
