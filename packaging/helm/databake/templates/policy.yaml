{{- $version := include "databake.policyVersion" . }}
{{- if and .Values.policy.enabled $version -}}
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: databake-lazy
  labels:
    {{- include "databake.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    objectSelector:
      matchExpressions:
        - {key: databake.io/lazy, operator: NotIn, values: ["false"]}
  matchConditions:
    - name: has-image-volume
      expression: has(object.spec.volumes) && object.spec.volumes.exists(v, has(v.image))
    # The kubelet runs a static pod from its own file, whatever the API server's copy says.
    - name: not-static
      expression: "!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  variables:
    # A list of strings in JSON is also one in CEL.
    - name: prefixes
      expression: {{ default list .Values.policy.prefixes | toJson | toJson }}
    - name: labelled
      expression: object.metadata.?labels[?'databake.io/lazy'].orValue('') == 'true'
    # The indexes of the volumes to rewrite. With pullPolicy Never, the image may exist on the node alone.
    - name: lazy
      expression: >-
        object.spec.volumes.transformList(i, v,
          has(v.image) && has(v.image.reference) && v.image.?pullPolicy.orValue('') != 'Never' &&
          (variables.labelled || variables.prefixes.exists(prefix, v.image.reference.startsWith(prefix))), i)
    # A CSI volume takes one Secret: that of the annotation, or else the pod's first pull secret.
    - name: secrets
      expression: >-
        ([object.metadata.?annotations[?'databake.io/pull-secret'].orValue('')] +
         object.spec.?imagePullSecrets.orValue([]).map(secret, secret.?name.orValue(''))).filter(name, name != '')
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.lazy.map(i, JSONPatch{op: "replace", path: "/spec/volumes/" + string(i),
            value: Object.spec.volumes{name: object.spec.volumes[i].name, csi: Object.spec.volumes.csi{
              driver: "databake.io", readOnly: true,
              volumeAttributes: {"reference": object.spec.volumes[i].image.reference}}}}) +
          variables.lazy.filter(i, size(variables.secrets) > 0).map(i, JSONPatch{op: "add",
            path: "/spec/volumes/" + string(i) + "/csi/nodePublishSecretRef", value: {"name": variables.secrets[0]}})
---
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: databake-lazy
  labels:
    {{- include "databake.labels" . | nindent 4 }}
spec:
  policyName: databake-lazy
{{- end }}
