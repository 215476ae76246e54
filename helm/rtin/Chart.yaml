apiVersion: v2
name: rtin
description: Coordinators and workers for controlled experiments on language models
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
