"""Networks that are the same in both twins: left to itself, Neutron picks a random segment."""


def new_network(twins, number, **fields):
    """The member owns it."""
    segment = {"provider:network_type": "vxlan", "provider:segmentation_id": number}
    return twins.create("network", project_id=twins.project_id("member"), **segment, **fields)["id"]
