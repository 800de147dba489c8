from airflow_provider_drift.cli.main import main

raise SystemExit(main())
