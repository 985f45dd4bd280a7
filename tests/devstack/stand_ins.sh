# shellcheck shell=bash disable=SC2034,SC1091
# What the plugin uses of devstack, reduced to its effect. The same tests run against
# both, so a stand-in that strays from the real function shows.

declare -A GITDIR
SERVICE_HOST=$HOST_IP
Q_PLUGIN=ml2
Q_ML2_PLUGIN_MECHANISM_DRIVERS=ovn

function load_plugin_settings { source "${GITDIR["neutron-perf"]}/devstack/settings"; }
function run_plugins { source "${GITDIR["neutron-perf"]}/devstack/plugin.sh" "$@"; }
function define_plugin { :; }
function is_plugin_enabled { [[ ,$DEVSTACK_PLUGINS, == *,$1,* ]]; }
function echo_summary { echo "$@"; }
function warn { echo "[WARNING] $*"; }
function die { echo "[ERROR] $*" >&2 && exit 1; }
function get_python_exec_prefix { echo "$DEVSTACK_VENV/bin"; }
function setup_develop { pip_install -e "$1${2:+[$2]}"; }
function pip_install { "$DEVSTACK_VENV/bin/pip" install -c "$REQUIREMENTS_DIR/upper-constraints.txt" "$@"; }
function pip_uninstall { "${PIP_VIRTUAL_ENV:?}/bin/pip" uninstall -y "$1"; }
function generate_hex_string { od -An -v -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }
function get_extra_file { echo "${1#file://}"; }
function enable_service { ENABLED_SERVICES+=,$1; }
function disable_service { DISABLED_SERVICES+=,$1; }

function apache_site_config_for { echo "$APACHE_CONF_DIR/$1.conf"; }
function enable_apache_mod { sudo a2enmod "$1"; }
function enable_apache_site { sudo a2ensite "$1"; }
function disable_apache_site { sudo a2dissite "$1"; }

function trueorfalse {
    case ${!2:-} in
        1 | yes | true | True) echo True ;;
        0 | no | false | False) echo False ;;
        *) echo "$1" ;;
    esac
}

function is_service_enabled {
    local service
    for service; do
        [[ ,$ENABLED_SERVICES, == *,$service,* ]] && return 0
        [[ $service == neutron && ,$ENABLED_SERVICES =~ ,(q|neutron)- ]] && return 0
    done
    return 1
}

function run_process {
    mkdir -p "$SYSTEMD_DIR"
    iniset "$SYSTEMD_DIR/devstack@$1.service" Service ExecStart "$2"
    iniset "$SYSTEMD_DIR/devstack@$1.service" Service User "${4:-$STACK_USER}"
    systemctl enable "devstack@$1.service"
    systemctl start "devstack@$1.service"
}

function stop_process {
    if is_service_enabled "$1" && systemctl is-enabled "devstack@$1.service"; then
        systemctl stop "devstack@$1.service"
        systemctl disable "devstack@$1.service"
    fi
}

function iniget { sed -n "/^\[$2\]/,/^\[/ s/^$3 = //p" "$1"; }
function inidelete { sed -i "/^\[$2\]/,/^\[/ {/^$3 = /d}" "$1"; }

function iniset {
    grep -qsxF "[$2]" "$1" || echo "[$2]" >>"$1"
    inidelete "$1" "$2" "$3"
    # shellcheck disable=SC2116,SC2086  # as the real one does, it expands patterns
    sed -i "/^\[$2\]/ a $3 = $(echo $4)" "$1"
}

function neutron_service_plugin_class_add {
    Q_SERVICE_PLUGIN_CLASSES+=${Q_SERVICE_PLUGIN_CLASSES:+,}$1
}

function neutron_plugin_configure_service {
    iniset "/$Q_PLUGIN_CONF_FILE" ml2 mechanism_drivers "$Q_ML2_PLUGIN_MECHANISM_DRIVERS"
}

function configure_neutron_after_post_config {
    iniset "$NEUTRON_CONF" DEFAULT service_plugins "$Q_SERVICE_PLUGIN_CLASSES"
}
