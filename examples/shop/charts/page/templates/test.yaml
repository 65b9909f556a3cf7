apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  restartPolicy: Never
  containers:
    - name: fetch
      image: {{ .Values.image }}
      command:
        - sh
        - -c
        # A Service's rules reach each node a moment after its pods are ready.
        - |
          fetch() { for try in 1 2 3 4 5; do timeout 5 wget -qO- "http://$1" && return; sleep 1; done; exit 1; }
          for service in {{ .Release.Name }} {{ join " " .Values.needs }}; do fetch $service; done
