"""A DIRAC that needs no configuration server: one file, one VO, one user, and directories as storage."""

VO = "exp"
ON_TAPE = "B2"
"""DIRAC takes this element for tape. Being a directory, it never says that a file has been migrated."""
SERVICES = {
    "RequestManagement": ("ReqManager", "ReqDB"),
    "DataManagement": ("FileCatalog", "FileCatalogDB"),
    "Framework": ("ProxyManager", "ProxyDB"),  # the agent cannot do without these last two
    "ResourceStatus": ("ResourceStatus", "ResourceStatusDB"),
}
_AGENT = "Systems/RequestManagement/Agents/RequestExecutingAgent"


def service_url(port, system):
    return f"https://localhost:{port}/{system}/Tornado{SERVICES[system][0]}"


def options(folder, port, database, ses):
    """By path."""
    yield from {
        "DIRAC/VirtualOrganization": VO,
        "DIRAC/Hostname": "localhost",
        "DIRAC/Security/CertFile": folder / "host.pem",
        "DIRAC/Security/KeyFile": folder / "host.pem",
        "DIRAC/Security/CALocation": folder / "certificates",
        "DiracX/DisabledVOs": VO,
        "LocalSite/Site": "TEST.Here.xx",
        "LocalSite/InstancePath": folder,
        "LocalSite/DisableAccounting": True,
        "LocalSite/DisableFailover": True,
        "Registry/DefaultGroup": "data",
        f"Registry/VO/{VO}/VOAdmin": "manager",
        "Registry/Users/manager/DN": "/O=Tests/CN=manager",
        "Registry/Groups/data/Users": "manager",
        "Registry/Groups/data/VO": VO,
        "Registry/Groups/data/Properties": "NormalUser, FileCatalogManagement",
        "Registry/Hosts/localhost/DN": "/O=Tests/CN=localhost",
        "Registry/Hosts/localhost/Properties": "TrustedHost, FullDelegation, ProxyManagement",
        "Operations/Defaults/Services/Catalogs/CatalogList": "FileCatalog",
        "Resources/FileCatalogs/FileCatalog/AccessType": "Read-Write",
        "Resources/FileCatalogs/FileCatalog/Status": "Active",
        "Resources/FileCatalogs/FileCatalog/Master": True,
        "Resources/Sites/TEST/TEST.Here.xx/SE": ", ".join(ses),
        "Systems/Tornado/Port": port,
        "Systems/Transformation/Databases/TransformationDB/DBName": "TransformationDB",  # for the benchmark
        f"{_AGENT}/OperationHandlers/ReplicateAndRegister/FTSMode": False,
    }.items()
    for key, value in database.items():
        yield f"Systems/Databases/{key}", value
    for use in ("Access", "Write", "Registration", "ThirdParty"):
        yield f"Operations/Defaults/DataManagement/{use}Protocols", "file"
    for se in ses:
        yield f"Resources/StorageElements/{se}/BackendType", "local"
        yield f"Resources/StorageElements/{se}/SEType", "T1D0" if se == ON_TAPE else "T0D1"
        for key, value in {"Host": "localhost", "Protocol": "file", "Access": "remote", "Path": folder / se}.items():
            yield f"Resources/StorageElements/{se}/File/{key}", value
    for system, (service, db) in SERVICES.items():
        yield f"Systems/{system}/URLs/{service}", service_url(port, system)
        yield f"Systems/{system}/Services/Tornado{service}/Protocol", "https"
        yield f"Systems/{system}/Services/Tornado{service}/Authorization/Default", "authenticated"
        yield f"Systems/{system}/Databases/{db}/DBName", db
    for key, value in {
        "PollingTime": 1,
        "MaxCycles": 0,
        "MinProcess": 2,
        "MaxProcess": 2,
        "ProcessPoolTimeout": 3,
    }.items():
        yield f"{_AGENT}/{key}", value
    for kind in (
        "ReplicateAndRegister",
        "MoveReplica",
        "RemoveReplica",
        "RemoveFile",
        "RegisterReplica",
        "PhysicalRemoval",
        "CheckMigration",
    ):
        yield (
            f"{_AGENT}/OperationHandlers/{kind}/Location",
            f"DIRAC/DataManagementSystem/Agent/RequestOperations/{kind}",
        )
        yield f"{_AGENT}/OperationHandlers/{kind}/MaxAttempts", 2


def as_cfg(pairs):
    tree = {"Operations": {"Defaults": {"Shifter": {}}}}
    for path, value in pairs:
        *sections, key = path.split("/")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[key] = value
    return _section(tree)


def _section(tree):
    return "".join(f"{k}\n{{\n{_section(v)}}}\n" if isinstance(v, dict) else f"{k} = {v}\n" for k, v in tree.items())
