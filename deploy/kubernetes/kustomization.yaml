apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [device.yaml, test-job.yaml]
images:
  # No image is published: name the one that you built and pushed.
  - { name: nnhal, newName: registry.example.com/nnhal, newTag: latest }
