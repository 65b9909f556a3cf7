# receive.sh TOKEN FILE URL KEYS_FOLDER API_SERVER...: gets a snapshot from Moorage, which can reach only the API's address.
# So an API server runs there, on an empty etcd, and Moorage leaves the snapshot in it, in parts.
set -euo pipefail
umask 077
token=$1 file=$2 url=$3/api/v1/namespaces keys=$4
shift 4
if test -e "restored-$token" || test -e "$file"; then exit; fi

call() {
    curl --silent --fail --noproxy '*' --max-time 60 --cacert "$keys/kubernetes-ca.crt" \
        --cert "$keys/kube-controller-manager.crt" --key "$keys/kube-controller-manager.key" "$@"
}
part() { call "$url/restore-$token/configmaps/$1" | grep -o '"part": *"[^"]*"' | cut -d '"' -f 4; }
pause() { kill -0 "$etcd" && kill -0 "$api" && sleep 0.5 || exit 1; }

rm -rf mailbox etcd.sock:0
etcd --data-dir=mailbox --listen-client-urls=unix://etcd.sock:0 --advertise-client-urls=unix://etcd.sock:0 \
    --listen-peer-urls=http://127.0.0.1:2380 --quota-backend-bytes=$((8 << 30)) &
etcd=$!
"$@" &
api=$!
trap 'kill -KILL $etcd $api 2>/dev/null || true; wait; rm -rf mailbox' EXIT

until call --output /dev/null --header 'Content-Type: application/json' \
    --data "{\"metadata\": {\"name\": \"restore-$token\"}}" "$url"; do pause; done
until count=$(part count); do pause; done
for ((number = 0; number < count; number++)); do part $number | base64 -d; done | gzip -d >"$file.new"
mv "$file.new" "$file"
