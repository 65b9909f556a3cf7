from tests.hosts import workloads
from tests.support.server import eventually
from tests.swarm.docker import Docker


def test_a_swarm_from_create_to_delete(rack, new_server, tmp_path):
    with rack.machines(2) as machines, new_server(machines) as (server, client):
        client.clusters.create("swarm", template="hosts-swarm")
        docker = Docker(server, "swarm", machines[0].address)
        assert docker.nodes() == {f"{machine.name}-{n}": "Ready Active" for n, machine in enumerate(machines, 1)}
        docker.start_service("web", "--mode=global")
        docker.wait_for("web", 2)
        client.clusters.load_image("swarm", workloads.write_image(tmp_path))
        assert all(
            workloads.LOADED in machine.run("docker images --format '{{.Repository}}:{{.Tag}}'") for machine in machines
        )

        machines[1].run("docker volume create kept")
        client.templates.create("next", coe="swarm", image_id="hosts-swarm", insecure_registry="10.0.0.1:5000")
        client.clusters.upgrade("swarm", "next")
        assert docker.nodes() == {f"{machine.name}-{n}": "Ready Active" for n, machine in enumerate(machines, 3)}
        assert machines[1].run("docker volume ls --quiet") == "kept\n"

        machines[1].power_off()
        machines[1].power_on()
        machines[1].wait_for_ssh()
        eventually(lambda: machines[1].run("docker ps --quiet", check=False), "its task to come back")
        client.clusters.delete("swarm")
        assert [machine.changes() for machine in machines] == [{}, {}]
