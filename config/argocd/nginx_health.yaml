# Teaches Argo CD the health of this kind. Use it as a patch in Argo CD's kustomization, or run:
#   kubectl -n argocd patch configmap argocd-cm --patch-file config/argocd/nginx_health.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.demo.example.com_Nginx: |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function holds(name)
      return conditions[name] ~= nil and conditions[name].status == "True"
    end
    local function verdict(health, name)
      return { status = health, message = (conditions[name] or {}).message or "" }
    end

    -- The Go operator, after a switch back, writes no generation and updates only its own conditions.
    if status.observedGeneration == nil and holds("Initialized") then
      for _, failure in ipairs({ "ReleaseFailed", "Irreconcilable" }) do
        if holds(failure) then
          return verdict("Degraded", failure)
        end
      end
      return verdict(holds("Deployed") and "Healthy" or "Progressing", "Deployed")
    end
    if status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the operator to see this generation" }
    end
    if status.health == "Suspended" then
      return verdict("Suspended", "Ready")
    end
    -- An upgrade that failed leaves the old revision running, and its objects healthy.
    for _, failure in ipairs({ "Stalled", "ReleaseFailed", "Irreconcilable" }) do
      if holds(failure) then
        return verdict("Degraded", failure)
      end
    end
    if status.health == "Degraded" then
      return verdict("Degraded", "Ready")
    end
    return verdict(holds("Ready") and "Healthy" or "Progressing", "Ready")
