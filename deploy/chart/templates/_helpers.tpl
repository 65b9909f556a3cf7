{{- define "moorage.labels" -}}
app.kubernetes.io/name: moorage
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "moorage.container" -}}
image: {{ required "Set the value image" .Values.image | quote }}
env:
  - {name: MOORAGE_HOST, value: "0.0.0.0"}
  - {name: MOORAGE_HOME, value: /state/home}
  - {name: MOORAGE_CACHE, value: /state/cache}
  - {name: MOORAGE_ENCRYPTION_KEY_FILE, value: /etc/moorage/encryption.key}
  - {name: HOME, value: /state}
  - {name: TMPDIR, value: /state}
  {{- range list "database_url" "admin_password" }}
  - name: MOORAGE_{{ upper . }}
    valueFrom:
      secretKeyRef: {name: {{ $.Values.secret | quote }}, key: {{ . }}}
  {{- end }}
  {{- range $name, $value := .Values.settings }}
  - {name: MOORAGE_{{ upper $name }}, value: {{ $value | toJson | trimAll "\"" | quote }}}
  {{- end }}
volumeMounts:
  - {name: state, mountPath: /state}
  - {name: secret, mountPath: /etc/moorage, readOnly: true}
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
