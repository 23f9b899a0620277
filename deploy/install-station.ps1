<#
.SYNOPSIS
Registers a lab station as a scheduled task that starts with Windows, with nobody logged on, and restarts if it ends.

.EXAMPLE
.\install-station.ps1 -Name hil_lab_01 -Project C:\lab\firmware -Credentials C:\lab\keys\hil_lab_01 -AllowHil
#>
#Requires -RunAsAdministrator
param(
    [Parameter(Mandatory)] [string] $Name,
    [Parameter(Mandatory)] [string] $Project,
    [Parameter(Mandatory)] [string] $Credentials,
    [string] $Program = (Get-Command test-envs.exe -ErrorAction Stop).Source,
    [switch] $AllowHil,
    [switch] $AcceptCode,
    [pscredential] $Account = (Get-Credential -Message 'The account that runs the tests')
)
$ErrorActionPreference = 'Stop'
$Project, $Credentials, $Program = $Project, $Credentials, $Program | ForEach-Object { (Resolve-Path -LiteralPath $_).Path }
$log = Join-Path (Split-Path $Credentials) "$Name.log"

# Only the station's account and administrators (S-1-5-32-544) may read the key.
icacls $Credentials /inheritance:r /grant:r "$($Account.UserName):(OI)(CI)R" '*S-1-5-32-544:(OI)(CI)F' | Out-Null
if ($LASTEXITCODE) { throw "icacls could not restrict $Credentials." }

# If the account could not write the log, cmd.exe would never start the station.
Add-Content -LiteralPath $log -Value '' -NoNewline
icacls $log /grant "$($Account.UserName):M" | Out-Null
if ($LASTEXITCODE) { throw "icacls could not open $log to the station's account." }

# A task has no environment of its own, so cmd.exe sets it.
$steps = @(
    "set `"TEST_NAME=$Name`""
    "set `"TEST_ENVS_LAB_CREDENTIALS=$Credentials`""
    "set `"PYTEST_HIL_ALLOW=$($AllowHil.IsPresent)`""
    "set `"TEST_ENVS_ACCEPT_CODE=$($AcceptCode.IsPresent)`""
    "`"$Program`" station 2>>`"$log`""
) -join ' && '
$action = New-ScheduledTaskAction -Execute cmd.exe -Argument "/d /s /c `"$steps`"" -WorkingDirectory $Project

# The second trigger starts it again within a minute of any exit. While it runs, that trigger is ignored.
$triggers = @(
    New-ScheduledTaskTrigger -AtStartup
    New-ScheduledTaskTrigger -Once -At (Get-Date) -RepetitionInterval (New-TimeSpan -Minutes 1)
)
# By default a task runs at low priority and is ended after three days.
$settings = New-ScheduledTaskSettingsSet -MultipleInstances IgnoreNew -ExecutionTimeLimit ([TimeSpan]::Zero) `
    -Priority 4 -StartWhenAvailable -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries

$task = "test-envs station $Name"
Register-ScheduledTask -TaskName $task -Action $action -Trigger $triggers -Settings $settings -Force `
    -User $Account.UserName -Password $Account.GetNetworkCredential().Password | Out-Null
Start-ScheduledTask -TaskName $task
"Started '$task'. Its log is $log."
