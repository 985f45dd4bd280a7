# shellcheck shell=bash source-path=SCRIPTDIR
# Devstack sources this file once per phase.

# The HMAC key and exporters' passwords must stay out of stack.sh's log.
_XTRACE_NEUTRON_PERF=$(set +o | grep xtrace)
set +o xtrace

# shellcheck source=lib/apache
source "$NEUTRON_PERF_DIR/devstack/lib/apache"
# shellcheck source=lib/config
source "$NEUTRON_PERF_DIR/devstack/lib/config"
# shellcheck source=lib/flame
source "$NEUTRON_PERF_DIR/devstack/lib/flame"
# shellcheck source=lib/install
source "$NEUTRON_PERF_DIR/devstack/lib/install"
# shellcheck source=lib/jaeger
source "$NEUTRON_PERF_DIR/devstack/lib/jaeger"
# shellcheck source=lib/metrics
source "$NEUTRON_PERF_DIR/devstack/lib/metrics"
# shellcheck source=lib/patches
source "$NEUTRON_PERF_DIR/devstack/lib/patches"
# shellcheck source=lib/summary
source "$NEUTRON_PERF_DIR/devstack/lib/summary"

if is_service_enabled neutron; then
    case "$1 ${2:-}" in
        "stack pre-install")
            neutron_perf_check_settings
            # Before devstack updates Neutron's checkout.
            neutron_perf_revert_patches
            ;;
        "stack install")
            echo_summary "Installing neutron-perf"
            neutron_perf_install
            neutron_perf_apply_patches
            neutron_perf_install_jaeger
            # Devstack writes ML2's driver list before post-config.
            neutron_perf_add_mechanism_driver
            ;;
        "stack post-config")
            echo_summary "Configuring neutron-perf"
            neutron_perf_configure
            neutron_perf_stamp_requests
            neutron_perf_limit_queue
            neutron_perf_start_jaeger
            ;;
        "stack extra")
            neutron_perf_start_metrics
            neutron_perf_start_flame
            neutron_perf_summary
            ;;
        unstack*)
            stop_process perf-jaeger
            stop_process perf-metrics
            stop_process perf-flame
            neutron_perf_unlimit_queue
            neutron_perf_unconfigure
            neutron_perf_unstamp_requests
            ;;
        clean*)
            neutron_perf_unconfigure
            neutron_perf_unstamp_requests
            neutron_perf_revert_patches
            neutron_perf_remove_samples
            neutron_perf_uninstall
            ;;
    esac
fi

$_XTRACE_NEUTRON_PERF
