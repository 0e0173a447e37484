#!/bin/sh
# Defines a queue, puts a persistent order on it, reads its depth as an autoscaler does, and takes the order.
# Usage: sh orders.sh [HOST:PORT]
set -eu

api="http://${1:-127.0.0.1:9080}/ibmmq/rest/v3"
queue="$api/messaging/qmgr/QM1/queue/EXAMPLE.ORDERS/message"

call() { curl --silent --show-error --fail --noproxy '*' --header 'ibm-mq-rest-csrf-token: any' "$@"; }
mqsc() { call "$api/admin/action/qmgr/QM1/mqsc" --header 'Content-Type: application/json' --data "$1"; }

mqsc '{"type": "runCommand", "parameters": {"command": "DEFINE QLOCAL(EXAMPLE.ORDERS) REPLACE"}}' >/dev/null

call "$queue" --header 'Content-Type: text/plain;charset=utf-8' --header 'ibm-mq-md-persistence: persistent' \
  --header 'ibm-mq-md-correlationId: order-17' --header 'ibm-mq-usr: kg;12;integer' --data-binary '12 kg of apples'

mqsc '{"type": "runCommandJSON", "command": "display", "qualifier": "qlocal", "name": "EXAMPLE.ORDERS", "responseParameters": ["curdepth"]}' |
  grep -o '"curdepth":[0-9]*'

call --request DELETE "$queue?correlationId=order-17&wait=5000"
echo
