apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ratchetd

resources:
  - namespace.yaml
  - nats.yaml
  - intake.yaml
  - worker.yaml
  - ingress.yaml

images:
  - name: ratchetd
    newName: registry.example.com/ratchetd # where you pushed the image of ./Dockerfile
    newTag: "1"

configMapGenerator:
  - name: nats
    files: [nats.conf]

secretGenerator:
  - name: ratchetd
    envs: [.env]
