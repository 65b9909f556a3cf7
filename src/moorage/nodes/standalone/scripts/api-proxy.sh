# api-proxy.sh PORT API_PORT ADDRESS...: leads a port on loopback to a master that answers.
# It moves to another by starting afresh, so that no client is left waiting on a dead connection.
set -u
. "${0%/*}/probe.sh"
trap 'kill 0' EXIT
while sleep 0.2; do
    # overlay.sh keeps that file.
    for master in $(shuf masters 2>/dev/null) $(shuf --echo "${@:3}"); do
        probe tcp "$master:$2" || continue
        echo "Calling the master at $master"
        systemd-socket-activate --listen "127.0.0.1:$1" /lib/systemd/systemd-socket-proxyd --connections-max=1024 "$master:$2" &
        while kill -0 $! && sleep 2 && { probe tcp "$master:$2" || probe tcp "$master:$2"; }; do :; done
        kill $!
        wait $!
        break
    done
done
