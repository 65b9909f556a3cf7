# volume.sh FOLDER: mounts the server's Cinder volume there, and formats it if it is blank.
set -eu
mountpoint --quiet "$1" && exit
read -r _ _ volume </etc/moorage/from-heat
# A virtio disk's serial number holds the first 20 characters of the volume's id.
until disk=$(compgen -G "/dev/disk/by-id/*${volume:0:20}*" | head -n 1) && test -n "$disk"; do sleep 1; done
status=0
blkid --probe "$disk" || status=$?
case $status in
0) ;;
2) mkfs.xfs "$disk" ;;
*) exit $status ;;
esac
mkdir -p "$1"
mount "$disk" "$1"
if command -v restorecon; then restorecon "$1" || true; fi
