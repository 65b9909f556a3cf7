# proxy-mode.sh CONFIGURATION: kube-proxy's nftables mode needs nft 1.0.1, which Flatcar's LTS lacks.
set -eu
version=$(nft --version 2>/dev/null) || version=
if [[ $version =~ v([0-9]+)\.([0-9]+)\.([0-9]+) ]]; then
    if ((BASH_REMATCH[1] * 10000 + BASH_REMATCH[2] * 100 + BASH_REMATCH[3] >= 10001)); then exit; fi
fi
text=$(<"$1")
printf '%s\n' "${text/\"mode\": \"nftables\"/\"mode\": \"iptables\"}" >"$1"
