"""Fixed performance bugs of ML2/OVN and ovsdbapp, and one bug for each of five hard kinds."""

from tests.corpus.bugs import Bug

DRIVER = "plugins/ml2/drivers/ovn/mech_driver"
CLIENT = f"{DRIVER}/ovsdb/ovn_client.py"
NEW_LINE = "\n" + " " * 8  # in a method's body

OPEN = [
    Bug(
        "a command for each deleted route",
        "305153883b",
        "delete_routes",
        CLIENT,
        "OVNClient.update_router_routes",
        {
            f"commands.append({NEW_LINE}    self._nb_idl.delete_static_routes(lrouter_name,"
            f"{NEW_LINE}{' ' * 38}routes_to_delete){NEW_LINE})": "for route in routes_to_delete:"
            f"{NEW_LINE}    commands.append("
            "self._nb_idl.delete_static_routes(lrouter_name, [route]))"
        },
        elsewhere=(f"{DRIVER}/ovsdb/commands.py", "DelStaticRoutesCommand.run_idl"),
    ),
    Bug(
        "routers searched for each gateway",
        "c34b7fa7cd",
        "set_a_gateway_among_routers",
        "scheduler/l3_ovn_scheduler.py",
        "OVNGatewayLeastLoadedScheduler._select_gateway_chassis",
        {
            "for lrp, prio in lrps:\n": "for lrp, prio in lrps:"
            f"{NEW_LINE}{' ' * 12}nb_idl.get_lrouter_by_lrouter_port(lrp)\n"
        },
    ),
    Bug(
        "every logged ACL written again",
        "59702a0af7",
        "add_a_rule_to_a_logged_group",
        "services/logapi/drivers/ovn/driver.py",
        "OVNDriver._set_acls_log",
        {"if not self._acl_log_needs_update(": "if False and not self._acl_log_needs_update("},
    ),
    Bug(
        "switches listed for each load balancer",
        "e3afed4087",
        "give_a_vip_a_floating_ip",
        CLIENT,
        "OVNClient._handle_lb_fip_cmds",
        {
            "if lb not in attached_lbs:": "if not [item for item in self._nb_idl.db_find_rows("
            "'Logical_Switch').execute(check_error=True) if lb in item.load_balancer]:"
        },
    ),
    Bug(
        "a subnet read for each address of a port",
        "c25097b0b0",
        "rename_a_port_on_many_subnets",
        CLIENT,
        "OVNClient._get_port_options",
        {
            f"self._plugin.get_subnets(admin_context,{NEW_LINE}{' ' * 39}"
            "filters={'id': subnet_ids})": "[self._plugin.get_subnet(admin_context, each) "
            "for each in subnet_ids]"
        },
    ),
    Bug(
        "a gateway's port read again",
        "96f822bb9d",
        "set_a_gateway",
        CLIENT,
        "OVNClient._add_router_ext_gw",
        {
            "self._create_lrouter_port(admin_context, router, gw_port)": "gw_port = "
            f"self._plugin.get_port(admin_context, gw_port['id']){NEW_LINE}    "
            "self._create_lrouter_port(admin_context, router, gw_port)"
        },
    ),
    Bug(
        "a transaction for each rule",
        "1b0a6a7ed2",
        "make_a_group_stateless",
        f"{DRIVER}/mech_driver.py",
        "OVNMechanismDriver._update_security_group "
        "OVNMechanismDriver._delete_security_group_precommit",
        {
            f"with self._ovn_client._nb_idl.transaction({NEW_LINE}{' ' * 16}"
            f"check_error=True) as txn:{NEW_LINE}{' ' * 12}for rule in rules:": "txn = None"
            f"{NEW_LINE}{' ' * 8}for rule in rules:"
        },
        elsewhere=("common/ovn/acl.py", "update_acls_for_security_group"),
    ),
    Bug(
        "rows looked up without an index",
        "db0cdd9a4f",
        "rename_a_port_among_thousands",
        "backend/ovs_idl/idlutils.py",
        "row_by_value rows_by_value table_lookup_all",
        {"return index_lookup_all(tab, **{column: match})": "raise KeyError(column)"},
        elsewhere=("backend/ovs_idl/__init__.py", "Backend.autocreate_indices"),
        package="ovsdbapp",
    ),
    Bug(
        "a transaction for each IP version",
        "25129e2f6b",
        "add_to_an_address_group",
        CLIENT,
        "OVNClient.create_address_group OVNClient.update_address_group",
        {
            f"check_rev_cmd = None{NEW_LINE}with self._nb_idl.transaction(check_error=True) as txn:"
            f"{NEW_LINE}    for ip_version in const.IP_ALLOWED_VERSIONS:": "for ip_version in "
            f"const.IP_ALLOWED_VERSIONS:{NEW_LINE}    "
            "with self._nb_idl.transaction(check_error=True) as txn:"
        },
    ),
]
# These were first scored after the analysis had been tuned on the open ones.
HELD_OUT = [
    Bug(
        "a whole group read for one flag",
        "71bdb254cf",
        "add_a_rule_to_a_large_group",
        "common/ovn/acl.py",
        "update_acls_for_security_group",
        {
            f"sg_stateful = sg_obj.SecurityGroup.get_sgs_stateful_flag({NEW_LINE}"
            "admin_context, [security_group_id])": "sg = plugin.get_security_group("
            "admin_context, security_group_id)",
            "bool(sg_stateful[security_group_id])": "is_sg_stateful(sg)",
        },
    ),
    Bug(
        "a search ignores the index",
        "409e8a44f2",
        "give_a_floating_ip_among_router_ports",
        "backend/ovs_idl/command.py",
        "DbFindCommand.run_idl",
        {"idlutils.index_condition_match(self.table, *self.conditions) or": "None or"},
        package="ovsdbapp",
    ),
    Bug(
        "a subnet read for each address of a router",
        "4679ad040f",
        "add_an_interface_on_many_subnets",
        CLIENT,
        "OVNClient._get_nets_and_ipv6_ra_confs_for_router_port",
        {
            f"self._plugin.get_subnets({NEW_LINE}    context, filters={{'id': subnet_ids}})"
            f"{NEW_LINE}subnets_by_id = {{s[": f"[]{NEW_LINE}subnets_by_id = {{s[",
            "subnets_by_id.get(fixed_ip['subnet_id'])": "self._plugin.get_subnet("
            "context, fixed_ip['subnet_id'])",
        },
    ),
    Bug(
        "every router's gateway gets its MTU",
        "2c35dd53f2",
        "add_an_interface_among_gateways",
        CLIENT,
        "OVNClient.set_gateway_mtu OVNClient.create_router_port",
        {"_filters['device_id'] = [router_id]": "pass"},
    ),
]

START_UP = Bug(
    "an INSERT for each VLAN at start-up",
    "016e7826f1",
    "start",
    "plugins/ml2/drivers/type_vlan.py",
    "VlanTypeDriver._sync_vlan_allocations",
    {
        f"vlanalloc.VlanAllocation.bulk_create(ctx, physical_network,{NEW_LINE}{' ' * 45}"
        "vlan_ids)": f"for vlan_id in sorted(vlan_ids):{NEW_LINE}{' ' * 12}"
        "vlanalloc.VlanAllocation(ctx, physical_network=physical_network, vlan_id=vlan_id, "
        "allocated=False).create()"
    },
)
RETRY = Bug(
    "every create picks the same tunnel id",
    "6eaa6d83d7",
    "create_networks_at_once",
    "objects/plugins/ml2/base.py",
    "SegmentAllocation.get_random_unallocated_segment",
    {"query = query.order_by(rand_func())": "pass"},
    elsewhere=(
        "plugins/ml2/drivers/helpers.py",
        "SegmentTypeDriver.allocate_partially_specified_segment",
    ),
)
QUEUE = Bug(
    "a router's port holds up OVN's events",
    "7187c97ea9",
    "create_ports_behind_a_routers",
    CLIENT,
    "OVNClient.update_lsp_host_info",
    {
        f"const.DEVICE_OWNER_HA_REPLICATED_INT,{NEW_LINE}{' ' * 28}):": "const."
        "DEVICE_OWNER_HA_REPLICATED_INT) and False:"
    },
)
SMALL_HELPER = Bug(
    "used addresses added to a set one by one",
    "1746d7e0e6",
    "create_a_port_on_a_busy_subnet",
    "ipam/drivers/neutrondb_ipam/driver.py",
    "NeutronDbSubnet._generate_ips",
    {
        f"netaddr.IPSet({NEW_LINE}    [netaddr.IPAddress(allocation.ip_address)"
        f"{NEW_LINE}     for allocation in allocations])": f"netaddr.IPSet(){NEW_LINE}"
        f"for allocation in allocations:{NEW_LINE}    ip_allocations.add(allocation.ip_address)"
    },
)
NOTIFICATION = Bug(
    "every host of the external network notified",
    "c33b47edc7",
    "rename_a_distributed_router",
    "db/l3_dvrscheduler_db.py",
    "L3_DVRsch_db_mixin._get_dvr_hosts_for_router L3_DVRsch_db_mixin.get_subnet_ids_on_router",
    {f"False){NEW_LINE}hosts = self._get_dvr": f"True){NEW_LINE}hosts = self._get_dvr"},
)
KINDS = [QUEUE, SMALL_HELPER, NOTIFICATION, START_UP, RETRY]
BUGS = OPEN + HELD_OUT + KINDS
