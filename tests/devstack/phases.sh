#!/bin/bash
# shellcheck disable=SC1091,SC2034,SC2317
# Runs the plugin's phases in the order of stack.sh, unstack.sh or clean.sh, inside ROOT.
# Usage: phases.sh ROOT stack|unstack|clean. ROOT/localrc holds the user's settings.
# With DEVSTACK_DIR it uses devstack's own functions, and otherwise stand_ins.sh.

ROOT=$1
action=$2
here=$(cd "$(dirname "$0")" && pwd)
HOST_IP=127.0.0.1
HOST_IPV6=::1
SERVICE_LISTEN_ADDRESS=127.0.0.1

# Whatever would change the machine is recorded in ROOT/calls, or confined to ROOT.
function record { echo "$*" >>"$ROOT/calls"; }
function record_for_apache { echo "$*" >>"$ROOT/apache-calls"; }
function a2query { return 1; }
function ip { :; }
function uuidgen { :; }
function sleep { :; }
function sudo {
    if [[ $1 == rabbitmqctl ]]; then
        record "$@"
        [[ -z ${TEST_VHOST:-} ]] || "$@" --vhost "$TEST_VHOST"
        return
    fi
    if [[ $1 == a2* ]]; then
        record_for_apache "$@"
        return
    fi
    [[ ${!#} == "$ROOT"/* || "$1 $2" == "find $ROOT"/* ]] || { echo "refused: sudo $*" >&2 && exit 1; }
    "$@"
}
function systemctl {
    case $1 in
        is-enabled) [[ -f $ROOT/$2.enabled ]] ;;
        enable) touch "$ROOT/$2.enabled" ;;
        disable) rm "$ROOT/$2.enabled" ;;
        start | stop) record systemctl "$@" ;;
    esac
}

if [[ -n ${DEVSTACK_DIR:-} ]]; then
    TOP_DIR=$DEVSTACK_DIR
    source "$TOP_DIR/stackrc"
    source "$TOP_DIR/lib/stack"
else
    source "$here/stand_ins.sh"
fi
DEST=$ROOT
DATA_DIR=$ROOT/data
FILES=$ROOT/files
SYSTEMD_DIR=$ROOT/systemd
SYSTEMCTL=systemctl
STACK_USER=$(id -un)
GLOBAL_VENV=True
DEVSTACK_VENV=$ROOT/venv
REQUIREMENTS_DIR=
NEUTRON_PERF_BIN_DIR=$ROOT/bin
NEUTRON_PERF_FLAME_STORE=$ROOT/samples
ENABLED_SERVICES=q-svc
DEVSTACK_PLUGINS=neutron-perf
GITDIR["neutron-perf"]=$here/../..
mkdir -p "$FILES" "$NEUTRON_PERF_BIN_DIR"
source "$ROOT/localrc"
if [[ -n ${DEVSTACK_DIR:-} ]]; then
    source "$TOP_DIR/lib/apache"
    source "$TOP_DIR/lib/neutron"
fi
function restart_apache_server { record_for_apache restart; }
APACHE_CONF_DIR=$ROOT/sites
mkdir -p "$APACHE_CONF_DIR"
# A test that makes the virtual environment gets the real pip.
if [[ ! -d $DEVSTACK_VENV ]]; then
    function pip_install { record pip install "$@"; }
    function pip_uninstall { record pip uninstall "$@"; }
fi
NEUTRON_DIR=$ROOT/neutron
NEUTRON_CONF_DIR=$ROOT/etc
NEUTRON_CONF=$ROOT/etc/neutron.conf
Q_L3_CONF_FILE=$ROOT/etc/l3_agent.ini

load_plugin_settings
case $action in
    stack)
        set -o errexit -o xtrace
        run_plugins stack pre-install
        run_plugins stack install
        # The parts of configure_neutron that matter here. It has /etc written into it.
        Q_PLUGIN_CONF_FILE=${ROOT#/}/etc/plugins/ml2/ml2_conf.ini
        mkdir -p "$ROOT/etc/plugins/ml2"
        touch "$NEUTRON_CONF" "$Q_L3_CONF_FILE" "/$Q_PLUGIN_CONF_FILE"
        neutron_service_plugin_class_add trunk
        neutron_plugin_configure_service
        run_plugins stack post-config
        configure_neutron_after_post_config
        run_plugins stack extra
        run_plugins stack test-config
        is_service_enabled neutron
        [[ -o xtrace ]]
        ;;
    unstack) run_plugins unstack ;;
    clean) run_plugins unstack && run_plugins clean ;;
esac
