# Only the webhooks. Reach the dashboard with `kubectl port-forward`.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: ratchetd-hooks
spec:
  tls:
    - hosts: [ratchetd.example.com]
      secretName: ratchetd-tls
  rules:
    - host: ratchetd.example.com
      http:
        paths:
          - path: /hooks/
            pathType: Prefix
            backend:
              service: { name: ratchetd-hooks, port: { name: hooks } }
---
apiVersion: v1
kind: Service
metadata:
  name: ratchetd-hooks
spec:
  selector: { app: ratchetd-intake }
  ports:
    - { name: hooks, port: 8080, targetPort: hooks }
