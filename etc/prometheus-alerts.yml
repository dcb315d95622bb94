# Example alert rules. Scrape every host's http.listen in a job named hacrm, and add this file to rule_files.
# Each manager reports the whole cluster, so rules about the cluster take the max or min over them.
groups:
  - name: hacrm
    rules:
      - alert: HacrmDown
        expr: up{job="hacrm"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "hacrm on {{ $labels.instance }} does not answer"

      - alert: HacrmStoreLost
        expr: max by (cluster) (hacrm_store_up) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "No manager of {{ $labels.cluster }} can use the store, so nothing is recovered"

      - alert: HacrmHostCutOff
        expr: hacrm_store_up == 0 and on (cluster) max by (cluster) (hacrm_store_up) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is cut off from the store"

      - alert: HacrmNoManager
        expr: max by (cluster) (hacrm_manager_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.cluster }} has no elected manager, so nothing is recovered"

      - alert: HacrmDisarmed
        expr: min by (cluster) (hacrm_armed) == 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} is still disarmed; run hactl arm"

      - alert: HacrmNodeLost
        expr: max by (cluster, node) (hacrm_node_state{state=~"unknown|offline"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} is silent or offline"

      - alert: HacrmWatchdogBroken
        expr: min by (cluster, node) (hacrm_node_watchdog_ok) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has no working watchdog, so it takes no resources"

      - alert: HacrmFenceDeviceBroken
        expr: min by (cluster, node) (hacrm_node_fence_device_ok) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The fence device of {{ $labels.node }} does not work"

      - alert: HacrmCertificateExpires
        expr: max by (cluster, node) (hacrm_node_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The certificate of {{ $labels.node }} expires within 30 days; hactl status names the fix"

      - alert: HacrmAuthorityExpires
        expr: max by (cluster, node) (hacrm_node_authority_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The authority on {{ $labels.node }} expires within 30 days; hactl status names the fix"

      - alert: HacrmMemberCertificateExpires
        expr: max by (cluster, endpoint) (hacrm_member_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The certificate of etcd at {{ $labels.endpoint }} expires within 30 days; hactl status names the fix"

      - alert: HacrmRotationUnfinished
        expr: max by (cluster, node) (hacrm_node_rotating) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} still accepts the old keys; finish hactl cert rotate"

      - alert: HacrmResourceInError
        expr: max by (cluster, resource) (hacrm_resource_state{state="error"}) == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.resource }} is in error; hactl status says why"

      - alert: HacrmResourceDown
        expr: max by (cluster, resource) (hacrm_resource_state{state=~"waiting|fence"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.resource }} should run, and does not; hactl status says why"

      - alert: HacrmPrimaryAlone
        expr: max by (cluster, resource) (hacrm_primary_followers) == 0 and max by (cluster, resource) (hacrm_primary_up) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No replica could take over from the primary of {{ $labels.resource }}; hactl status says why"

      - alert: HacrmGroupProblem
        expr: max by (cluster, group) (hacrm_group_problem) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} failed to scale or to roll; hactl status says why"

      - alert: HacrmBrokerLost
        expr: hacrm_mqtt_connected == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has lost the MQTT broker, and has no published numbers to scale by"

      - alert: HacrmPeerMessagesDropped
        expr: increase(hacrm_peer_messages_dropped_total{reason="wrong_key"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} drops peer messages; is peers.key_file the same on every host?"

      - alert: HacrmNotifyFails
        expr: increase(hacrm_notify_failures_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The notify command fails on {{ $labels.instance }}"
