# @WRITTEN_BY@
# What the qube's template needs. Fedora's own Python is too new for Hermes, so it gets 3.13 beside it.

zoo-packages:
  pkg.installed:
    - pkgs:
      - git
      - socat
{% if grains['os'] == 'Fedora' %}
      - python3.13
{% else %}
      - python3-venv
{% endif %}
