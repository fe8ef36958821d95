from icrl.cli import main

raise SystemExit(main())
