#!/bin/sh
# @WRITTEN_BY@
# Lets the qube @QUBE@ reach the hosts that the Zoo's settings name, and no other. Harmless to repeat.
set -eu

# A reset leaves one rule, which accepts everything. With it gone, what no rule accepts is dropped.
qvm-firewall @QUBE@ reset
qvm-firewall @QUBE@ del --rule-no 0
@RULES@
qvm-firewall @QUBE@ add drop
