"""Performance bugs from Neutron's history, each put back into Neutron 29 by a small change.

A bug's places are what its real fix changed, under their names in 29: a function, a class's
attribute, or a policy rule. They are model-labelled, from the commit that is named.
"""

from typing import NamedTuple


class Bug(NamedTuple):
    name: str
    commit: str  # of the fix, in its package's repository
    scene: str
    file: str  # below the package
    places: str  # in that file
    edits: dict[str, str]  # each old text stands once in the file
    elsewhere: tuple[str, str] | None = None  # a second file that the fix changed, and its places
    package: str = "neutron"


FIRST_SET = [
    # Loading strategies
    Bug(
        "tags joined",
        "3ffe006743",
        "tagged_ports",
        "db/models/tag.py",
        "Tag.standard_attr",
        {"lazy='selectin'": "lazy='joined'"},
    ),
    Bug(
        "address pairs joined",
        "3ffe006743",
        "ports_with_address_pairs",
        "db/models/allowed_address_pair.py",
        "AllowedAddressPair.port",
        {'lazy="selectin"': 'lazy="joined"'},
    ),
    Bug(
        "a subnet's routes joined",
        "3ffe006743",
        "shared_subnets_with_routes",
        "db/models_v2.py",
        "Subnet.routes",
        {f"orphan',\n{' ' * 30}lazy='selectin'": "orphan', lazy='joined'"},
    ),
    Bug(
        "a default group's rules joined",
        "c1b05e29ad",
        "a_large_default_group",
        "db/models/securitygroup.py",
        "DefaultSecurityGroup.security_group_rule",
        {"SecurityGroupRule, lazy='selectin'": "SecurityGroupRule, lazy='joined'"},
    ),
    Bug(
        "a pool's RBAC entries joined",
        "46edf255bd",
        "subnets_of_a_shared_pool",
        "db/models_v2.py",
        "SubnetPool.rbac_entries",
        {f"'subnetpools',\n{' ' * 39}lazy='selectin'": "'subnetpools', lazy='joined'"},
    ),
    Bug(
        "a group's rules dynamic",
        "52662cad7a",
        "an_agent_pulls_groups",
        "db/models/securitygroup.py",
        "SecurityGroupRule.security_group",
        {"'all,delete', lazy='joined'": "'all,delete', lazy='dynamic'"},
    ),
    Bug(
        "a network's subnets lazy",
        "cbeda85fe5",
        "networks",
        "db/models_v2.py",
        "Network.subnets",
        {'Subnet,\n        lazy="selectin")': "Subnet)"},
    ),
    Bug(
        "a port's addresses lazy",
        "6c510bce81",
        "ports",
        "db/models_v2.py",
        "Port.fixed_ips",
        {f"True),\n{' ' * 33}lazy='selectin'": "True), lazy='select'"},
    ),
    Bug(
        "distributed bindings eager",
        "182044d628",
        "a_router_on_many_hosts",
        "plugins/ml2/models.py",
        "DistributedPortBinding.port",
        {'"distributed_port_binding",': "\"distributed_port_binding\", lazy='subquery',"},
    ),
    # Hooks and policy
    Bug(
        "ports joined to every network",
        "f23d7af8d7",
        "a_members_ports_among_networks",
        "db/db_base_plugin_v2.py",
        "_port_query_hook _port_filter_hook",
        {
            f"query.join(models_v2.Network,\n{' ' * 27}"
            "models_v2.Network.id == models_v2.Port.network_id)": "query",
            "conditions |= and_(": "conditions |= and_("
            "models_v2.Network.id == models_v2.Port.network_id,",
        },
    ),
    Bug(
        "a subnet's rule asks for the network first",
        "729920da5e",
        "a_members_subnets",
        "conf/policies/subnet.py",
        "get_subnet",
        {
            "'get_subnet',\n        check_str=neutron_policy.policy_or(": "'get_subnet',\n"
            "        check_str=neutron_policy.policy_or(base.NET_OWNER_READER,"
        },
    ),
    Bug(
        "hidden fields worked out for each item",
        "5d598cf16e",
        "many_ports",
        "pecan_wsgi/hooks/policy_enforcement.py",
        "PolicyHook.after",
        {
            f"{' ' * 44}fields_to_strip)": "self._exclude_attributes_by_policy("
            "neutron_context, controller, resource, collection, item))"
        },
    ),
    # A statement for each item
    Bug(
        "zones read for each network",
        "57964df5c6",
        "networks",
        "db/agentschedulers_db.py",
        "AZDhcpAgentSchedulerDbMixin.get_network_availability_zones",
        {
            "zones = {agent.availability_zone for agent in network.dhcp_agents}": "zones = {"
            "each.db_obj.dhcp_agent.availability_zone for each in "
            "globals()['network'].NetworkDhcpAgentBinding.get_objects("
            "ncontext.get_admin_context(), network_id=network.id)}"
        },
    ),
    Bug(
        "each subport's port loaded for its MAC",
        "a1817f7d45",
        "a_trunks_parent",
        "services/trunk/plugin.py",
        "TrunkPlugin._extend_port_trunk_details",
        {
            "'port_id': x.port_id}": "'port_id': x.port_id, 'mac_address': x.port.mac_address}",
            "if not port_res.get('bulk'):": "if False:",
        },
    ),
    Bug(
        "subports read for each trunk of a list",
        "e007349d47",
        "many_trunks",
        "services/trunk/plugin.py",
        "TrunkPlugin._extend_port_trunk_details",
        {"if not port_res.get('bulk'):": "if True:"},
    ),
    Bug(
        "QoS rules read for each port of a list",
        "2a6fd9d44d",
        "ports_with_a_bandwidth_rule",
        "services/qos/qos_plugin.py",
        "QoSPlugin._extend_port_resource_request",
        {"if port_res.get('bulk'):": "if False:"},
    ),
    Bug(
        "an empty list of rules read again",
        "2fd51371ec",
        "ports_with_a_bandwidth_rule",
        "services/qos/qos_plugin.py",
        "QoSPlugin._get_min_pps_request_group",
        {"if min_pps_rules is None:": "if not min_pps_rules:"},
    ),
    Bug(
        "a group read for each rule",
        "6b6abb9698",
        "the_firewall_asks",
        "db/securitygroups_rpc_base.py",
        "SecurityGroupInfoAPIMixin.security_group_info_for_ports",
        {
            "            rule_dict = {\n                'direction': direction,": "            "
            "self._get_sgs_stateful_flag(context, [security_group_id])\n"
            "            rule_dict = {\n                'direction': direction,"
        },
    ),
    Bug(
        "a router's subnets read one by one",
        "9355885d7d",
        "add_an_interface",
        "db/l3_db.py",
        "L3_NAT_dbonly_mixin._check_for_dup_router_subnets",
        {
            f"self._core_plugin.get_subnets(context.elevated(),\n{' ' * 48}filters=id_filter)": "["
            "self._core_plugin.get_subnet(context.elevated(), each) for each in router_subnets]"
        },
    ),
    Bug(
        "an MTU read for each subport",
        "d23a9ad731",
        "add_subports",
        "services/trunk/rules.py",
        "SubPortsValidator.validate SubPortsValidator._validate "
        "SubPortsValidator._raise_subport_invalid_mtu",
        {"subport_mtus.get(subport['port_id'])": "self._get_port_mtu(context, subport['port_id'])"},
    ),
    Bug(
        "a context built for each device",
        "529da4e583",
        "an_agent_asks_for_details",
        "plugins/ml2/rpc.py",
        "RpcCallbacks.get_devices_details_list_and_failed_devices",
        {
            f"plugin.get_bound_ports_contexts(rpc_context,\n{' ' * 57}devices_to_fetch,\n"
            f"{' ' * 57}host)": "{each: plugin.get_bound_port_context(rpc_context, each, host) "
            "for each in devices_to_fetch}"
        },
    ),
    Bug(
        "an absent child looked up again",
        "752c33e92b",
        "an_agent_pulls_ports",
        "objects/base.py",
        "NeutronDbObject.load_synthetic_db_fields",
        {
            "                setattr(self, field, synth_db_obj)": "                else:\n"
            "                    objclass.get_objects(self.obj_context, "
            "**{k: db_obj.get(v) for k, v in foreign_keys.items()})\n"
            "                setattr(self, field, synth_db_obj)"
        },
    ),
    Bug(
        "a whole group read to see that it exists",
        "2eb31f84c9",
        "add_rules_to_a_group",
        "db/securitygroups_db.py",
        "SecurityGroupDbMixin._validate_security_group_rule",
        {
            "self._check_security_group(context, security_group_id,": "self.get_security_group("
            "context, security_group_id,"
        },
    ),
    # Too much loaded, or loaded twice
    Bug(
        "every project's groups loaded, then sifted",
        "a240c68022",
        "a_members_groups_among_others",
        "objects/rbac_db.py",
        "RbacNeutronDbObjectMixin.get_objects",
        {
            "    def is_accessible(cls, context, db_obj):": "    def get_objects("
            "cls, context, *args, **kwargs):\n"
            "        everyones = super().get_objects(context.elevated(), *args, **kwargs)\n"
            "        return [each for each in everyones if cls.is_accessible(context, each)]\n\n"
            "    @classmethod\n    def is_accessible(cls, context, db_obj):"
        },
    ),
    Bug(
        "every subnet loaded to check a range",
        "b522f7d726",
        "create_a_subnet_among_many",
        "db/ipam_backend_mixin.py",
        "IpamBackendMixin._validate_subnet_cidr",
        {
            "'cidr': s.cidr} for s in network.subnets]": "'cidr': s.cidr} "
            "for s in subnet_obj.Subnet.get_objects(context)]"
        },
    ),
    Bug(
        "rules made into objects to show a name",
        "adbc3e23b7",
        "the_name_of_a_large_group",
        "db/securitygroups_db.py",
        "SecurityGroupDbMixin.get_security_groups",
        {"fields=fields, return_db_obj=True, **filters)": "fields=fields, **filters)"},
    ),
    Bug(
        "a subnet read again to update it",
        "e8909a65d4",
        "update_a_subnet",
        "db/ipam_pluggable_backend.py",
        "IpamPluggableBackend.update_db_subnet",
        {"subnet = subnet_obj or obj_subnet": "subnet = obj_subnet"},
    ),
]

# These were first scored after the analysis had been tuned on the first set.
SECOND_SET = [
    Bug(
        "networks filtered by a key that they lack",
        "d15244ab4f",
        "the_l3_agent_syncs_among_networks",
        "db/l3_db.py",
        "L3_NAT_dbonly_mixin._get_mtus_by_network_list",
        {"filters = {'id': network_ids}": "filters = {'network_id': network_ids}"},
    ),
    Bug(
        "members' addresses searched in a list",
        "2db7182570",
        "the_firewall_asks_for_many_members",
        "db/securitygroups_rpc_base.py",
        "SecurityGroupInfoAPIMixin._get_security_group_member_ips",
        {
            "if ethertype in sg_info['sg_member_ips'][sg_id]:": "if ip not in "
            "list(sg_info['sg_member_ips'][sg_id].get(ethertype, [ip])):"
        },
    ),
    Bug(
        "subnets read for each fixed address",
        "c25097b0b0",
        "create_a_port_with_many_addresses",
        "objects/subnet.py",
        "Subnet._query_filter_by_fixed_ips_segment",
        {"for s in subnets:": "for s in query.all():"},
    ),
    Bug(
        "a network read again to delete it",
        "80eddc4039",
        "delete_a_network",
        "plugins/ml2/plugin.py",
        "Ml2Plugin._network_delete_precommit_handler",
        {"if payload.states:\n            network =": "if False:\n            network ="},
    ),
    Bug(
        "a subnet brings its network",
        "bc306a5512",
        "one_subnet_of_many",
        "db/models_v2.py",
        "Network.subnets",
        {
            'Subnet,\n        lazy="selectin")': "Subnet, "
            "backref=orm.backref('networks', lazy='subquery'), lazy='subquery')"
        },
    ),
    Bug(
        "no index on a port's device",
        "3fb07b6629",
        "a_devices_ports_among_thousands",
        "db/models_v2.py",
        "Port.__table_args__ Port.device_id",
        {"sa.Index('ix_ports_device_id', 'device_id'),": ""},
    ),
]
BUGS = FIRST_SET + SECOND_SET
