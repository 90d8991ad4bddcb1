# @WRITTEN_BY@
# Makes the qube. The pillar `zoo` can set its template, label and netvm.
{% set zoo = salt['pillar.get']('zoo', {}) %}

zoo-@QUBE@-present:
  qvm.present:
    - name: '@QUBE@'
    - template: {{ zoo.get('template', 'debian-13-xfce') }}
    - label: {{ zoo.get('label', 'orange') }}

zoo-@QUBE@-prefs:
  qvm.prefs:
    - name: '@QUBE@'
    - netvm: {{ zoo.get('netvm', 'sys-firewall') }}
    - memory: 1000
    - maxmem: 4000
    - autostart: True
    - require:
      - qvm: zoo-@QUBE@-present

zoo-@QUBE@-service:
  qvm.service:
    - name: '@QUBE@'
    - enable:
      - zoo
    - require:
      - qvm: zoo-@QUBE@-present
