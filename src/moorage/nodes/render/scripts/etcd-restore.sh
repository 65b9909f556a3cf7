# etcd-restore.sh TOKEN FILE ETCDCTL_FLAG...: makes etcd's data from a snapshot, once.
set -eu
umask 077
test -e "restored-$1" && exit
rm -rf /var/lib/etcd/{member,restored}
etcdctl snapshot restore "$2" --data-dir=/var/lib/etcd/restored "${@:3}"
mv /var/lib/etcd/restored/member /var/lib/etcd/
rmdir /var/lib/etcd/restored
sync
touch "restored-$1"
rm "$2"
