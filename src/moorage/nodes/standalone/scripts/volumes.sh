# volumes.sh NAME LABEL_PREFIX PROVISIONER: serves the default StorageClass on this node, with a folder for each claim.
# The scheduler picks the node, and marks the claim with it.
set -u
trap 'kill 0' EXIT
node=$1 label=$2$1 provisioner=$3 folder=$PWD/volumes

# follow RESOURCE TEMPLATE HANDLER: each new list tries again whatever has failed.
follow() {
    while true; do
        kubectl get "$1" --all-namespaces --watch --request-timeout=5m --output "go-template=$2" |
            while read -r -a fields; do "$3" "${fields[@]}"; done
        sleep 1
    done
}

provision() {
    local namespace=$1 name=$2 uid=$3 class=$4 size=$5 modes=$6 policy
    policy=$(kubectl get storageclass "$class" --output 'jsonpath={.reclaimPolicy}') || return
    # The pod may run as any user.
    mkdir --parents "$folder" && mkdir --parents --mode 777 "$folder/pvc-$uid" || return
    # Not by host name: the folder and this label go to the node that follows this one.
    kubectl create --validate=false --filename - <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: pvc-$uid, annotations: {pv.kubernetes.io/provisioned-by: $provisioner}}
spec:
  capacity: {storage: "$size"}
  accessModes: [$modes]
  storageClassName: "$class"
  persistentVolumeReclaimPolicy: $policy
  claimRef: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: "$namespace", name: "$name", uid: "$uid"}
  local: {path: $folder/pvc-$uid}
  nodeAffinity: {required: {nodeSelectorTerms: [matchExpressions: [{key: $label, operator: Exists}]]}}
END
}

# The folder goes last: it is what makes the volume this node's to delete.
reclaim() {
    test -d "$folder/$1" && find "$folder/$1" -xdev -mindepth 1 -delete &&
        kubectl delete persistentvolume "$1" --ignore-not-found --wait=false && rmdir "$folder/$1"
}

noted() { printf '(eq (or (index (or .metadata.annotations .metadata) "%s") "") "%s")' "$@"; }
released="{{if and $(noted pv.kubernetes.io/provisioned-by "$provisioner")"' (eq (or .status.phase "") "Released")
(eq .spec.persistentVolumeReclaimPolicy "Delete")}}{{.metadata.name}}{{"\n"}}{{end}}'
wanted="{{if and $(noted volume.kubernetes.io/storage-provisioner "$provisioner") $(noted volume.kubernetes.io/selected-node "$node")"'
(eq .spec.volumeMode "Filesystem") (not (or .spec.volumeName .spec.dataSource .spec.selector .metadata.deletionTimestamp))}}
{{- .metadata.namespace}} {{.metadata.name}} {{.metadata.uid}} {{.spec.storageClassName}} {{.spec.resources.requests.storage}}
{{- " "}}{{range .spec.accessModes}}{{.}},{{end}}{{"\n"}}{{end}}'
follow persistentvolumes "$released" reclaim &
follow persistentvolumeclaims "$wanted" provision
