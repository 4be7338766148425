lastHandledReconcileAt:
  description: The value of the annotation helm-operator.rs/reconcile-at that this status answers.
  type: string
outputs:
  description: What the release offers its users, such as an address.
  type: object
  x-kubernetes-preserve-unknown-fields: true
