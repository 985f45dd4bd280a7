# shellcheck shell=bash source-path=SCRIPTDIR
# Devstack sources this file once per phase.

# The HMAC key and exporters' passwords must stay out of stack.sh's log.
_XTRACE_NEUTRON_PERF=$(set +o | grep xtrace)
set +o xtrace

# shellcheck source=lib/config
source "$NEUTRON_PERF_DIR/devstack/lib/config"
# shellcheck source=lib/jaeger
source "$NEUTRON_PERF_DIR/devstack/lib/jaeger"
# shellcheck source=lib/patches
source "$NEUTRON_PERF_DIR/devstack/lib/patches"

if is_service_enabled neutron; then
    case "$1 ${2:-}" in
        "stack pre-install")
            neutron_perf_check_settings
            # Before devstack updates Neutron's checkout.
            neutron_perf_revert_patches
            ;;
        "stack install")
            echo_summary "Installing neutron-perf"
            setup_develop "$NEUTRON_PERF_DIR"
            pip_install py-spy
            install -d -m 700 "$NEUTRON_PERF_DATA_DIR"
            neutron_perf_apply_patches
            neutron_perf_install_jaeger
            # Devstack writes ML2's driver list before post-config.
            neutron_perf_add_mechanism_driver
            ;;
        "stack post-config")
            echo_summary "Configuring neutron-perf"
            neutron_perf_configure
            neutron_perf_start_jaeger
            ;;
        "stack extra")
            neutron_perf_summary
            ;;
        unstack*)
            stop_process perf-jaeger
            neutron_perf_unconfigure
            ;;
        clean*)
            neutron_perf_unconfigure
            neutron_perf_revert_patches
            pip_uninstall neutron-perf
            rm -rf "$NEUTRON_PERF_DATA_DIR"
            ;;
    esac
fi

$_XTRACE_NEUTRON_PERF
