# Deploys the flow to a work pool:  prefect deploy --prefect-file deploy/prefect.yaml --all
# The worker must have groundscore installed, and see the project at the path below.
name: groundscore

# Nothing is pulled, since the flow comes from the installed package.
pull: []

deployments:
  - name: nightly
    entrypoint: groundscore.flows.evaluate.evaluate
    parameters:
      config: /project/groundscore.toml
      scheduled: true
    schedules:
      - cron: "0 2 * * *"
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: groundscore
