apiVersion: v1
kind: Namespace
metadata:
  name: ratchetd
  labels:
    pod-security.kubernetes.io/enforce: restricted
