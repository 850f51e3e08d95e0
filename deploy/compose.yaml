# PROJECT=/path/to/project POSTGRES_PASSWORD=... docker compose -f deploy/compose.yaml up --build
# The project's folder must be writable by user 1000. Prefect's UI is then on http://127.0.0.1:4200.
name: groundscore

x-groundscore: &groundscore
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password of letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "-U", "prefect"]
      interval: 5s
      retries: 20

  prefect:
    <<: *groundscore
    command: ["prefect", "server", "start", "--host", "0.0.0.0"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 40

  worker:
    <<: *groundscore
    command:
      - sh
      - -c
      - >-
        prefect work-pool create groundscore --type process --overwrite &&
        prefect --no-prompt deploy --prefect-file /opt/groundscore/prefect.yaml --all &&
        exec prefect worker start --pool groundscore
    environment:
      PREFECT_API_URL: http://prefect:4200/api
    # API keys and S3 credentials.
    env_file:
      - path: ${PROJECT:?name the project's folder}/.env
        required: false
    volumes:
      - ${PROJECT}:/project
    depends_on:
      prefect:
        condition: service_healthy

volumes:
  postgres:
