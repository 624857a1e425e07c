# Three sentinels, three shards with a replica each, two proxies and an archiver. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [sentinels.yaml, nodes.yaml, proxies.yaml, archiver.yaml, create.yaml]
images:
  # Name the image that you built from deploy/docker/Dockerfile and pushed.
  - {name: holdfast, newName: holdfast, newTag: 0.2.0}
