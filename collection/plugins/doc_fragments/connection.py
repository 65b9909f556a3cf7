class ModuleDocFragment:
    DOCUMENTATION = """
options:
  cloud:
    description: An entry of clouds.yaml, or a map with the same content. By default that of OS_CLOUD.
    type: raw
  auth:
    description: What the login needs, such as auth_url, username, password and project_name.
    type: dict
  auth_type:
    description: The keystoneauth plugin to log in with.
    type: str
  region_name:
    description: The region.
    type: str
  interface:
    description: Which of the catalog's endpoints to use.
    type: str
    choices: [public, internal, admin]
    aliases: [endpoint_type]
  validate_certs:
    description: Whether to check the server's certificate.
    type: bool
    aliases: [verify]
  ca_cert:
    description: A file of authorities to check it with.
    type: str
    aliases: [cacert]
  client_cert:
    description: A client certificate's file.
    type: str
    aliases: [cert]
  client_key:
    description: That certificate's key file.
    type: str
    aliases: [key]
  api_timeout:
    description: Seconds allowed to one request.
    type: int
  sdk_log_path:
    description: A file for openstacksdk's log.
    type: str
  sdk_log_level:
    description: How much goes into that file.
    type: str
    choices: [INFO, DEBUG]
    default: INFO
  wait:
    description: Whether to wait until the work is complete, and to fail with its reason if it fails.
    type: bool
    default: true
  timeout:
    description: Seconds to wait in all. The work itself goes on after that.
    type: int
    default: 180
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
requirements:
  - openstacksdk
attributes:
  check_mode:
    description: Says what would change, and changes nothing.
    support: full
  diff_mode:
    description: Shows the fields that differ.
    support: full
"""
