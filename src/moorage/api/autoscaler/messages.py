"""The messages of `externalgrpc` and of a Kubernetes Node, as far as we use them. Only the fields' numbers matter."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is NAME NUMBER TYPE, and a star marks a list. On the wire, a map is a list of keys with their values.
_MESSAGES = {
    "Empty": "",
    "Pair": "key 1 string, value 2 string",
    "Group": "id 1 string, min_size 2 int32, max_size 3 int32",
    "Groups": "groups 1 Group*",
    "Member": "provider_id 1 string, name 2 string, labels 3 Pair*",
    "OneMember": "node 1 Member",
    "OneGroup": "group 1 Group",
    "GroupId": "id 1 string",
    "Size": "size 1 int32",
    "Delta": "delta 1 int32, id 2 string",
    "Removal": "nodes 1 Member*, id 2 string",
    "State": "state 1 int32",
    "Instance": "id 1 string, status 2 State",
    "Instances": "instances 1 Instance*",
    # Up to 1.34 the autoscaler reads the first, and from 1.35 the second.
    "Template": "node 1 Node, node_bytes 2 Node",
    "Node": "metadata 1 Metadata, spec 2 Spec, status 3 Status",
    "Metadata": "name 1 string, labels 11 Pair*",
    "Spec": "taints 5 Taint*",
    "Taint": "key 1 string, value 2 string, effect 3 string",
    "Status": "capacity 1 Resource*, allocatable 2 Resource*, conditions 4 Condition*",
    "Resource": "key 1 string, value 2 Quantity",
    "Quantity": "text 1 string",
    "Condition": "type 1 string, status 2 string",
}


def _classes() -> dict[str, Any]:
    file, kinds = (
        descriptor_pb2.FileDescriptorProto(name="moorage", syntax="proto3"),
        descriptor_pb2.FieldDescriptorProto,
    )
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, number, kind in map(str.split, filter(None, fields.split(","))):
            label = kinds.LABEL_REPEATED if kind.endswith("*") else kinds.LABEL_OPTIONAL
            own = (
                {"type": kinds.Type.Value(f"TYPE_{kind.upper()}")}
                if kind.islower()
                else {"type_name": kind.rstrip("*")}
            )
            message.field.add(name=field, number=int(number), label=label, **own)
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _MESSAGES}


MESSAGES = _classes()
