# Prints what preflight.py judges, as KEY=VALUE. It changes nothing.
fact() { echo "$1=$(tr '\n' ' ')"; }
words() { for word in "${@:2}"; do if "$1" "$word" >/dev/null; then echo "$word"; fi; done; }
has() { command -v "$1"; }
lacks() { ! command -v "$1"; }
runs() { systemctl is-active --quiet "$1"; }
listening() { cat "/proc/net/$1" "/proc/net/${1}6" 2>/dev/null | sed -nE "s/^ *[0-9]+: [0-9A-F]+:([0-9A-F]+) \S+ $2 .*/\1/p"; }
memory() { sed -n "s/^$1://p" /proc/meminfo; }

date +%s | fact clock
(. /etc/os-release && echo "system=$PRETTY_NAME" && echo "family=$ID ${ID_LIKE-}")
uname -m | fact machine
uname -r | fact kernel
getconf GNU_LIBC_VERSION | fact glibc
test -d /run/systemd/system && echo systemd=yes
systemd-detect-virt --quiet --container && echo container=yes
fact machine_id </etc/machine-id
nproc | fact cpus
memory MemTotal | fact memory_kb
memory SwapTotal | fact swap_kb
df --output=avail /var/lib /opt | sed 1d | sort -n | fact disk_kb
{ cat /sys/fs/cgroup/cgroup.controllers || ls /sys/fs/cgroup | tr , ' '; } | fact cgroups
words has ip bridge nft iptables | fact tools
words lacks tar flock unshare hostname systemd-socket-activate /lib/systemd/systemd-socket-proxyd | fact missing
words runs firewalld ufw | fact firewall
timeout 2 timedatectl show --value --property NTPSynchronized | fact synchronized
listening tcp 0A | fact tcp
listening udp 07 | fact udp
cat $owner_file | fact owner
others | fact others
sed -nE '/^ *\|-- /{N;/host LOCAL/s/^ *\|-- ([0-9.]+).*/\1/p}' /proc/net/fib_trie | sort -u | fact addresses

# sudo has dropped the variable, but the login's shell still has it.
process=$$
while ((process > 1)) && ! connection=$(grep -z ^SSH_CONNECTION= /proc/$process/environ | tr -d '\0' | grep .); do
    process=$(sed -n 's/^PPid:\s*//p' /proc/$process/status)
done
cut -d ' ' -f 3 <<<"$connection" | fact address

# Pods cannot call a resolver on the host's loopback.
for file in /etc/resolv.conf /run/systemd/resolve/resolv.conf /run/NetworkManager/no-stub-resolv.conf; do
    if servers=$(sed -nE 's/^nameserver\s+([0-9.]+)\s*$/\1/p' $file | grep -v '^127\.'); then
        echo "resolver_file=$file"
        fact nameservers <<<"$servers"
        break
    fi
done
exit 0
